//! The core under WebAssembly, where `usize` has 32 bits and the checksum has another implementation.
#![cfg(target_arch = "wasm32")]

use std::sync::Arc;

use ckptscope::format::Folder;
use ckptscope::job::{lookup, open};
use ckptscope::rows::prepare;
use ckptscope::run::Context;
use ckptscope::storage::Memory;
use ckptscope::stored::{Integrity, checksum};
use ckptscope::synth::{Spec, TableSpec};
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};

wasm_bindgen_test_configure!(run_in_dedicated_worker);

#[wasm_bindgen_test]
fn the_checksum_is_crc32c_however_it_is_split() {
    assert_eq!(checksum::extend(0, b"123456789"), 0xe306_9283);
    assert_eq!(checksum::extend(checksum::extend(0, b"1234"), b"56789"), 0xe306_9283);
    let bytes: Vec<u8> = (0..300_000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    for len in [15, 4096, 70_001, bytes.len()] {
        assert_eq!(checksum::extend(7, &bytes[..len]), crc32c::crc32c_append(7, &bytes[..len]));
    }
    let (first, second) = (checksum::combine(1, 0, 3 << 30), checksum::combine(1, 0, 6 << 30));
    assert_eq!(checksum::combine(first, 0, 3 << 30), second);
}

#[wasm_bindgen_test]
async fn a_written_table_reads_back() {
    let (mut files, table) = (Memory::default(), TableSpec::new("emb", 500, 4, 3));
    Spec { step: 1, tables: vec![table.clone()], dense: Vec::new(), catalogue: None }
        .write(&mut files)
        .unwrap();
    let folder = Folder::scan(&files, files.files()).await;
    let context = Context::inline(Arc::new(files));
    let checkpoint = open::with_graph(&context, &folder, folder.newest().unwrap(), &[]).await.unwrap();
    let read = prepare::for_lookup(&context, checkpoint.table("emb").unwrap()).await;
    let row = lookup::get(&context, &read, &[table.id(321)]).await.unwrap().remove(0).row.unwrap();
    assert_eq!(
        (row.cells[2].undamaged(), row.integrity()),
        (Some(&table.values(2, &[321])), Integrity::Verified)
    );
}
