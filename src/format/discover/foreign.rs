//! Recognises files that are not checkpoints that can be read, to say what to do with them.

use crate::format::{safetensors, torch};
use crate::problem::ProblemKind;
use crate::storage::{File, Source, split_path};
use crate::text;

/// Enough of a file's start to recognise it: a tar archive's mark is at byte 257.
pub(crate) const HEAD_BYTES: u64 = 512;
/// What a Git LFS pointer is, and what to do.
const LFS_POINTER: &str = "a Git LFS pointer, not the real file. Run `git lfs pull` in its repository";
const LFS_MARK: &[u8] = b"version https://git-lfs";

/// A server's page of error is no longer than this.
const TEXT_BYTES: u64 = 256 << 10;

/// Text that stands where a checkpoint's file should be.
pub enum StandIn {
    /// A file that Git LFS has not fetched.
    LfsPointer,
    /// Any other text, of which this is the start.
    Text(String),
}

impl StandIn {
    /// What `bytes`, which are all of a file, are if they are text.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        /// A few bytes of a tensor can be printable by chance.
        const LEAST_BYTES: usize = 9;
        const QUOTED_CHARS: usize = 60;
        const LONGEST_WORD: usize = 10;
        let is_text = |text: &&str| text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace());
        let text = str::from_utf8(bytes).ok().filter(is_text).filter(|text| text.len() >= LEAST_BYTES)?;
        if bytes.starts_with(LFS_MARK) {
            return Some(Self::LfsPointer);
        }
        // A server's reply may repeat a token or a signature, and messages end up in logs and reports.
        let line: String = text.trim().lines().next()?.chars().take(QUOTED_CHARS).collect();
        let parameter = line.match_indices('=').map(|(at, _)| at).find(|at| !line[*at..].starts_with("=\""));
        let start = &line[..parameter.unwrap_or(line.len())];
        let may_be_secret =
            |word: &str| word.len() > LONGEST_WORD && word.contains(|c: char| c.is_ascii_digit());
        let words = start.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !"-_%+".contains(c));
        Some(Self::Text(words.take_while(|word| !may_be_secret(word)).collect()))
    }

    /// The kind of problem that it is.
    pub(crate) fn kind(&self) -> ProblemKind {
        if matches!(self, Self::LfsPointer) { ProblemKind::LfsPointer } else { ProblemKind::NotData }
    }

    /// What `file` is, if it is text.
    pub async fn read(source: &dyn Source, file: &File) -> Option<Self> {
        if file.size > TEXT_BYTES {
            return None;
        }
        Self::of(&source.read(file, 0..file.size).await.ok()?)
    }
}

impl std::fmt::Display for StandIn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::LfsPointer => f.write_str(LFS_POINTER),
            Self::Text(start) => write!(
                f,
                "text, probably a server's reply saved in place of the file: it starts {start:?}. Download it again"
            ),
        }
    }
}

/// What `files` are, if they are a folder of another trainer's.
pub(crate) fn identify_folder(files: &[File]) -> Option<String> {
    let vectors = files.iter().filter(|file| file.name() == "emb_vector");
    let has_keys = |folder: &&str| files.iter().any(|file| split_path(&file.path) == (folder, "key"));
    let folders = vectors.map(|file| split_path(&file.path).0).filter(has_keys);
    let models: Vec<&str> = folders.map(|folder| split_path(folder.trim_end_matches('/')).1).collect();
    (!models.is_empty()).then(|| {
        format!(
            "{} is a HugeCTR sparse model, which ckptscope does not read. Its files `key` and `emb_vector` are bare \
             arrays, which numpy.fromfile reads",
            text::examples(&models)
        )
    })
}

/// What the file called `name` that starts with `head` is, and what to do with it.
pub(crate) fn identify(name: &str, head: &[u8]) -> Option<&'static str> {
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
    } else if torch::save::is_one(head) {
        "a PyTorch file under an unusual name. Give it the ending .pt"
    } else if ends(&[".keras"]) || zip && has(b"metadata.json") && has(b"keras_version") {
        "a Keras archive. Load it with keras.saving.load_model and call model.export to get a SavedModel"
    } else if starts(&[b"\x89HDF\r\n\x1a\n"]) || ends(&[".h5", ".hdf5"]) {
        "an HDF5 file, as Keras writes. Open it with h5py, or load the model and save it with tf.train.Checkpoint"
    } else if safetensors::is_one(head) {
        "a safetensors file under an unusual name. Give it the ending .safetensors"
    } else if starts(&[b"{\"block_index\"", b"{\"file_index\""]) {
        "an index of RecIS. Add tensorkey.json and the .safetensors files of its folder"
    } else if name == ".snapshot_metadata" {
        "the index of a TorchSnapshot, which ckptscope does not read. Restore it, and save it with torch.distributed.checkpoint"
    } else if name == "checkpoint" && starts(&[b"ckpt_"]) {
        "RecIS's list of saves. Open the folder that holds it"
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
