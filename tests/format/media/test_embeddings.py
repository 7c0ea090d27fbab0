import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image
from tensorboard.plugins.projector import ProjectorConfig

import aiotb


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def embed(run, *args, **options):
    """Adds one embedding with a writer of its own, and returns the whole index."""
    with aiotb.SummaryWriter(run) as writer:
        writer.add_embedding(*args, **options)
    index = (run / "projector_config.pbtxt").read_text()
    return text_format.Parse(index, ProjectorConfig()).embeddings


def test_a_label_stays_in_its_cell(run):
    (entry,) = embed(run, np.eye(5), ["a\tb", "\n", "", " ", "é"])
    lines = (run / entry.metadata_path).read_bytes().decode().split("\n")
    assert lines == [r"a\tb", r"\n", "''", "' '", "é", ""]


def test_a_single_column_gets_no_header(run):
    (entry,) = embed(run, np.eye(2), [["a"], ["b"]], metadata_header=["word"])
    assert (run / entry.metadata_path).read_text() == "a\nb\n"


@pytest.mark.parametrize("tag", ["..", "../../up", "/root", "a\\b:c*", 'say "é"\n', "x" * 999, ""])
def test_a_tag_stays_a_name_inside_its_step(run, tag):
    (entry,) = embed(run, [[1, 2.5]], tag=tag, global_step=7)
    (file,) = run.parent.rglob("tensors.tsv")
    assert file == run / entry.tensor_path
    assert file.is_relative_to(run / "00007")
    assert (entry.tensor_name, file.read_text()) == (f"{tag}:00007", "1.0\t2.5\n")


def test_the_index_keeps_earlier_embeddings_and_lists_each_once(run):
    for step in (1, 2, 1):
        entries = embed(run, np.eye(2), global_step=step)
    assert [entry.tensor_name for entry in entries] == ["default:00002", "default:00001"]


def test_an_unreadable_index_is_replaced(run):
    run.mkdir()
    (run / "projector_config.pbtxt").write_text('embeddings { tensor_name: "cut sh')
    assert [entry.tensor_name for entry in embed(run, np.eye(2))] == ["default:00000"]


def test_tall_uint8_thumbnails_fill_a_square_grid(run):
    thumbnails = np.array([10, 20, 30], np.uint8).reshape(3, 1, 1, 1).repeat(2, axis=2)
    (entry,) = embed(run, np.eye(3), label_img=thumbnails)
    with Image.open(run / entry.sprite.image_path) as sprite:
        assert np.array(sprite)[..., 0].tolist() == [[10, 20], [10, 20], [30, 0], [30, 0]]
    assert entry.sprite.single_image_dim == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"mat": np.ones(3)}, r"\(N, D\)"),
        ({"metadata": ["a"]}, "2 vectors was given 1 labels"),
        ({"metadata": [["a", 1], ["b"]], "metadata_header": ["x", "y"]}, "2 columns"),
        ({"label_img": np.ones((3, 1, 2, 2))}, "given 3 thumbnails"),
    ],
)
def test_a_refused_embedding_leaves_no_file(run, arguments, cause):
    with aiotb.SummaryWriter(run) as writer, pytest.raises(ValueError, match=cause):
        writer.add_embedding(**{"mat": np.eye(2)} | arguments)
    assert not list(run.rglob("*.tsv"))


def test_a_large_embedding_is_written_whole(run):
    (entry,) = embed(run, np.ones((2001, 1000), bool))
    assert (run / entry.tensor_path).read_bytes() == (b"1\t" * 999 + b"1\n") * 2001
