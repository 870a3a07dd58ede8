//! What people type, and the names and state files in a folder. The first byte chooses the parser.

use ckptscope::array::DType;
use ckptscope::format::{Checkpoint, Folder};
use ckptscope::ids::{Parsed, Spelling};
use ckptscope::job::export;
use ckptscope::job::select::{self, By, Criteria, Ranking};
use ckptscope::run::Context;
use ckptscope::storage::Memory;
use ckptscope::storage::http::{Address, public_url};
use ckptscope::synth::{Family, Spec, TableSpec};
use ckptscope::table::slice::Slice;
use futures::executor::block_on;

use super::jobs;

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "i\u{feff}title;;\r\nname;id\n\"a\";-7\nb;0xff",
        "iarray([1, 2], dtype=int64) 1,234 5.0 1e9",
        "sn,key\n1,\"a \"\"b\"\"\"\n2,c",
        "s['a', 'b']",
        "p[1:-1:2, ..., -1]",
        "p::-3",
        "w0 <= norm(Adam) < 1e3 and values[1] != -2 and age > 3 and partition = 1 and nonfinite(values)",
        "bnorm(values)",
        "bvalues[1]",
        "uhttps://user:word@example.com:8/a%20b/m.index?x=1#token=y",
        "us3://bucket/key",
        "o3/8",
        "ofloat32",
        "fm-1\n@@checkpoint\nmodel_checkpoint_path: \"/a\\\\m\\346-1\"\n@@m-1.index (1)\n@@m-1.data-00000-of-00001",
        "fm\n@@m_temp_ab/part-00000-of-00002.index\n@@TFRADynamicEmbedding-1/v_mht_1of2_rank0_size1-keys",
        "f\n@@m-1.index\n@@.incremental_checkpoint/i-2.index\n@@.incremental_checkpoint/checkpoint\nmodel_checkpoint_path: 'i-2'",
        "f1\n@@1/saved_model.pb\n@@1/variables/variables.index\n@@a.zip\nPK\x03\x04\n@@m-e-ssd_record.index",
    ];
    seeds.map(Vec::from).into()
}

thread_local! {
    static SMALL: (Context, Folder, Checkpoint) = {
        let table = TableSpec { family: Family::EmbeddingVariable, ..TableSpec::new("e", 5, 2, 2) };
        let mut files = Memory::default();
        Spec { step: 9, tables: vec![table], dense: Vec::new(), catalogue: None }.write(&mut files).unwrap();
        block_on(jobs::open(files)).unwrap()
    };
}

pub fn run(input: &[u8]) -> Option<()> {
    let (parser, input) = input.split_first()?;
    let text = &*String::from_utf8_lossy(input);
    let rank = |measure: &str| Some(Ranking { by: By::Largest(measure.into()), count: 2 });
    match parser {
        b'i' => ids(text, Spelling::Integers),
        b's' => ids(text, Spelling::Features(ckptscope::ids::FeatureHash::Signed)),
        b'p' => {
            [&[3, 0, 1 << 40][..], &[1 << 50, 9, 2], &[7]].into_iter().for_each(|shape| slice(text, shape))
        }
        b'w' => ask(&Criteria { filter: text.into(), ..Default::default() })?,
        b'b' => ask(&Criteria { filter: String::new(), ranking: rank(text), ..Default::default() })?,
        b'l' => [Spelling::Integers, Spelling::Strings]
            .into_iter()
            .for_each(|spelling| _ = ckptscope::ids::Labels::parse(text, spelling, None, &[])),
        b'v' => _ = ckptscope::ids::row_values("v.csv", text, 3),
        b'u' => _ = public_url(&Address::parse(text).ok()?.path),
        b'o' => _ = (text.parse::<DType>(), text.parse::<export::Share>()),
        b'f' => folder(input)?,
        _ => return None,
    }
    Some(())
}

fn ids(text: &str, spelling: Spelling) {
    _ = (Parsed::default().add_argument(text, spelling), Parsed::default().add_pasted(text, spelling));
    _ = [None, Some("2"), Some("all")].map(|column| Parsed::default().add_file(text, spelling, column));
}

fn slice(text: &str, shape: &[u64]) {
    if let Ok(picks) = Slice::parse(text, shape) {
        picks.check(shape).unwrap();
        assert_eq!(Slice::parse(&picks.to_string(), shape).unwrap().shape(), picks.shape());
        picks.chunks(8).take(2).for_each(|chunk| _ = chunk.runs(shape));
    }
}

fn ask(query: &Criteria) -> Option<()> {
    SMALL.with(|(context, _, checkpoint)| {
        block_on(select::run(
            context,
            &checkpoint.table("e").unwrap(),
            query,
            &select::Inputs { step: Some(9), ..Default::default() },
        ))
        .ok()
        .map(drop)
    })
}

/// The path that the user names, then files, each as its path, a newline and its bytes.
fn folder(input: &[u8]) -> Option<()> {
    let file = |piece: &&[u8]| {
        let mut parts = piece.splitn(2, |byte| *byte == b'\n');
        (String::from_utf8_lossy(parts.next().unwrap_or_default()).into(), parts.flatten().copied().collect())
    };
    let pieces = super::pieces(input);
    let files = Memory(pieces[1..].iter().map(file).collect());
    let folder = block_on(Folder::scan(&files, files.files()));
    _ = block_on(folder.named(&files, &String::from_utf8_lossy(pieces[0])));
    folder.files().iter().for_each(|file| _ = folder.is_checkpoint_file(&file.path));
    let newest = folder.newest().ok()?;
    _ = (newest.files(&folder), folder.steps_of(newest));
    Some(())
}
