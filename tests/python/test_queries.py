"""Each query gives what the command prints."""

import pickle

import ckptscope
import pytest
from answers import FIXTURES, expected, printed

HASH_TABLES = FIXTURES / "deeprec-hash-table"
RUN = HASH_TABLES / "two-steps"
OLD, NEW = RUN / "model.ckpt-1000", RUN / "model.ckpt-2000"
ID = "3241841946837823101"
MODEL = FIXTURES / "tensorflow" / "saved-model"

QUERIES = {
    "ls": (lambda new: new.about, ["ls", NEW]),
    "check": (lambda new: new.check(), ["check", NEW]),
    "run": (lambda new: new.check_run(), ["check", NEW, "--all-steps"]),
    "find": (lambda new: new.find([int(ID), "7"]), ["find", NEW, ID, "7"]),
    "all stats": (lambda new: new.stats(), ["stats", NEW]),
    "stats": (lambda new: new["emb"].stats("Adam"), ["stats", NEW, "emb", "--columns", "Adam"]),
    "history": (lambda new: new["emb"].history([ID]), ["history", NEW, "emb", ID]),
    "trend": (lambda new: new.trend(), ["trend", NEW]),
    "what if": (lambda new: new["emb"].what_if(servers=3), ["what-if", NEW, "emb", "--servers", "3"]),
    "map": (lambda new: new["emb"].map(colour="partition"), ["map", NEW, "emb", "--colour", "partition"]),
    "files": (lambda new: new.files(), ["files", NEW]),
    "entries": (lambda new: new.files(entries=True), ["files", NEW, "--entries"]),
    "tree": (lambda _: ckptscope.open(MODEL).tree(), ["tree", MODEL]),
    "diff": (lambda new: ckptscope.diff(OLD, new), ["diff", OLD, NEW]),
    "step before": (lambda new: ckptscope.diff(new, tolerance=0.01), ["diff", NEW, "--tolerance", "0.01"]),
    "diff of ids": (lambda new: ckptscope.diff(OLD, new).ids("emb", ID), ["diff", OLD, NEW, "emb", "--id", ID]),
}


@pytest.mark.parametrize(("ask", "arguments"), QUERIES.values(), ids=list(QUERIES))
def test_replies(ask, arguments):
    reply, right = ask(ckptscope.open(NEW)), printed(*arguments)
    assert {name: reply[name] for name in right} == right
    assert reply._repr_html_().startswith("<table")
    assert len(reply.to_pandas()) > 0 or isinstance(reply, ckptscope.CheckReport)
    assert pickle.loads(pickle.dumps(reply)) == reply


def test_gate_and_restore():
    new = ckptscope.open(NEW)
    gate = new.gate(OLD, max_added=0.01)
    assert gate == printed("check", NEW, "--against", OLD, "--max-added", "1%")["gate"] and not gate
    assert new.restore_into(MODEL) == printed("check", NEW, "--restore-into", MODEL)["restore"]
    for wrong in (lambda: new.gate(RUN), lambda: new.gate(OLD, max_removed=5)):
        with pytest.raises(ckptscope.BadRequestError):
            wrong()


def test_lists_of_a_diff():
    old, new = (set(ckptscope.open(RUN, step=step)["emb"]["id"]) for step in (1000, 2000))
    compared = ckptscope.diff(RUN)
    assert compared.differs and not ckptscope.diff(OLD, OLD).differs
    assert set(compared.rows("emb", "added")["id"]) == new - old
    assert set(compared.rows("emb", "removed")["id"]) == old - new


def test_damage_is_not_equality():
    with pytest.raises(ckptscope.DamagedError):
        assert ckptscope.diff(HASH_TABLES / "flipped-bit", HASH_TABLES / "flipped-bit").differs


@pytest.mark.parametrize("case", ["basic", "flipped-bit", "duplicate-id", "missing-shard"])
def test_problems(case):
    report = ckptscope.open(HASH_TABLES / case).check()
    kinds = {problem["kind"].replace(" ", "-") for problem in expected(f"deeprec-hash-table/{case}")["problems"]}
    assert {problem.kind for problem in report.problems} == kinds
    assert report.sound == bool(report) == (not kinds)


def test_names_and_steps():
    checkpoint = ckptscope.open(HASH_TABLES / "basic")
    assert list(checkpoint.tables) == ["input_layer/item_id", "input_layer/user_id"]
    assert checkpoint.tables["user_id"].name == "input_layer/user_id"
    assert "user_id" in checkpoint and "user_id" not in checkpoint.tensors and "nobody" not in checkpoint
    assert [one.step for one in ckptscope.checkpoints(RUN)] == [2000, 1000]
    assert [ckptscope.open(RUN).step, ckptscope.open(NEW, step=1000).step, ckptscope.open(RUN, step=OLD.name).step] == [
        2000,
        1000,
        1000,
    ]
    with pytest.raises(KeyError, match="^no checkpoint there is named for step 7. There are .*model.ckpt-2000"):
        ckptscope.open(RUN, step=7)
    with pytest.raises(ckptscope.NotFoundError, match="user_id"):
        checkpoint["usr_id"]


@pytest.mark.parametrize(
    "case", ["deeprec-hash-table/awkward-names", "deeprec-hash-table/missing-shard", "tensorflow/all-dtypes"]
)
def test_all_prints_as_text(case, tmp_path):
    checkpoint = ckptscope.open(FIXTURES / case)
    items = [*checkpoint.tables.values(), *checkpoint.tensors.values()]
    for shown in (checkpoint, checkpoint.tables, checkpoint.check(), *items):
        assert repr(shown).isprintable() and shown._repr_html_().startswith(("<table", "<i>none"))
    if checkpoint.tables:
        table = items[0]
        id = table.head(1, salvage=True).ids[0]
        (tmp_path / "labels.csv").write_text(f"id,<b>name\n{id},<script>\n")
        html = table.with_labels(tmp_path / "labels.csv")._repr_html_()
        assert "&lt;script&gt;" in html and "<script" not in html and "<b>" not in html


@pytest.mark.parametrize("case", ["unmerged", "interrupted"])
def test_an_unfinished_save_is_not_sound(case):
    checkpoint = ckptscope.open(HASH_TABLES / case)
    assert not checkpoint.check().sound and not checkpoint.check_run().steps[0].sound
