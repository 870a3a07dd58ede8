//! Recognises files that are not TensorFlow checkpoints, to say what to do with them.

use crate::source::{File, Source};

/// Enough of a file's start to recognise it: a tar archive's mark is at byte 257.
pub const HEAD_BYTES: u64 = 512;
/// What a Git LFS pointer is, and what to do.
pub const LFS_POINTER: &str = "a Git LFS pointer, not the real file. Run `git lfs pull` in its repository";
const LFS_MARK: &[u8] = b"version https://git-lfs";

/// Whether `file` stands in for one that Git LFS has not fetched.
pub async fn is_lfs_pointer(source: &dyn Source, file: &File) -> bool {
    file.size < 1024 && source.head(file, HEAD_BYTES).await.is_ok_and(|head| head.starts_with(LFS_MARK))
}

/// What the file called `name` that starts with `head` is, and what to do with it.
pub fn identify(name: &str, head: &[u8]) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let starts = |marks: &[&[u8]]| marks.iter().any(|mark| head.starts_with(mark));
    let has = |mark: &[u8]| {
        head[..head.len().min(HEAD_BYTES as usize)].windows(mark.len()).any(|window| window == mark)
    };
    let zip = starts(&[b"PK\x03\x04"]);
    let msgpack_map = matches!(head, [0x81..=0x8f, 0xa1..=0xbf | 0xd9, ..] | [0xde, ..]);
    Some(if starts(&[LFS_MARK]) {
        LFS_POINTER
    } else if zip && has(b"data.pkl") || starts(&[b"\x80\x02\x8a\x0a"]) || ends(&[".pt", ".pth"]) {
        "a PyTorch file, which ckptscope does not read. Open it with torch.load or Netron"
    } else if ends(&[".keras"]) || zip && has(b"metadata.json") && has(b"keras_version") {
        "a Keras archive. Load it with keras.saving.load_model and call model.export to get a SavedModel"
    } else if starts(&[b"\x89HDF\r\n\x1a\n"]) || ends(&[".h5", ".hdf5"]) {
        "an HDF5 file, as Keras writes. Open it with h5py, or load the model and save it with tf.train.Checkpoint"
    } else if ends(&[".safetensors"]) || head.get(4..10) == Some(b"\0\0\0\0{\"") {
        "a safetensors file, which ckptscope does not read. Open it with the safetensors library or Netron"
    } else if ends(&["_checkpoint_metadata", "manifest.ocdbt", ".zarray", ".msgpack"])
        || name.starts_with("checkpoint") && msgpack_map
    {
        "part of an Orbax or Flax checkpoint, which ckptscope does not read. Open it with orbax.checkpoint"
    } else if zip
        || starts(&[b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!"])
        || head.get(257..262) == Some(b"ustar")
        || ends(&[".zip", ".tar", ".tar.gz", ".tgz"])
    {
        "an archive. Unpack it and open the folder"
    } else {
        return None;
    })
}
