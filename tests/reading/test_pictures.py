import numpy as np
import pytest
from PIL import Image

from jaxpso.reading import pictures


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def top_lit(height, width):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 2] = 255
    return pixels


def test_mixed_sizes_formats_and_rotations_read_alike(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    save(tmp_path / "a" / "large.JPG", top_lit(300, 400), format="JPEG")
    save(tmp_path / "a" / "turned.jpg", np.rot90(top_lit(40, 60)), exif=turned)
    save(tmp_path / "a" / "nested" / "palette.gif", top_lit(20, 20))
    save(tmp_path / "b é" / "deep.png", top_lit(16, 16)[..., 0].astype(np.uint16) * 257)
    save(tmp_path / "b é" / "float.tif", top_lit(16, 16)[..., 0].astype(np.float32) / 255)
    save(tmp_path / "b é" / "clear.png", np.dstack([np.zeros((16, 16, 3), np.uint8), 255 - top_lit(16, 16)[..., 0]]))
    x, y, test, _ = pictures.read_labelled(tmp_path, (16, 16))
    assert (x.shape, x.dtype, y.tolist(), test) == ((6, 16, 16, 1), np.uint8, ["a"] * 3 + ["b é"] * 3, None)
    assert x[:, :6].min() > 240
    assert x[:, 10:].max() < 15


def test_stray_files_are_skipped_and_named(tmp_path):
    for name in "cats/1.png", "dogs/1.png", "logo.png", ".ipynb_checkpoints/1.png":
        save(tmp_path / name, top_lit(200, 100) * np.uint8([1, 0, 0]))
    (tmp_path / "cats" / "notes.txt").write_text("hello")
    (tmp_path / "dogs" / "cut.png").write_bytes((tmp_path / "logo.png").read_bytes()[:60])
    x, y, _, notes = pictures.read_labelled(tmp_path, None)
    assert (x.shape, y.tolist()) == ((2, 64, 32, 3), ["cats", "dogs"])
    assert notes[1].endswith("logo.png, cats/notes.txt, dogs/cut.png.")


def test_train_and_test_folders_are_parts_and_not_classes(tmp_path):
    for name in "Train/a/1.png", "Train/b/1.png", "val/a/1.png", "test/b/1.png":
        save(tmp_path / name, top_lit(8, 8))
    _, y, test, _ = pictures.read_labelled(tmp_path, None)
    assert (y.tolist(), test[1].tolist()) == (["a", "b", "a"], ["b"])


@pytest.mark.parametrize("names", [("x", "y"), ("X_train", "y_train"), ("train_images", "train_labels")])
def test_an_archive_may_name_its_arrays_in_the_usual_ways(tmp_path, names):
    np.savez(tmp_path / "a.npz", **dict(zip(names, [np.zeros((2, 8, 8)), ["p", "q"]], strict=True)))
    assert pictures.read_labelled(tmp_path / "a.npz", None).y.tolist() == ["p", "q"]


def test_what_holds_no_labelled_images_is_refused_by_its_cause(tmp_path):
    np.savez(tmp_path / "names.npz", first=np.zeros(2))
    np.savez(tmp_path / "objects.npz", x=np.zeros(2), y=np.array(["a", None]))
    save(tmp_path / "flat" / "1.png", top_lit(8, 8))
    causes = {"names.npz": "holds first", "objects.npz": "labels as str", "flat": "subfolder", "absent": "not exist"}
    for name, cause in (causes | {"flat/1.png": "not an .npz"}).items():
        with pytest.raises(ValueError, match=cause):
            pictures.read_labelled(tmp_path / name, None)


@pytest.mark.parametrize(
    "others", [["test/a/1.png", "docs/logo.png"], ["seg_test/seg_test/a/1.png"], ["val/a/1.png", "test/unlabelled.png"]]
)
def test_parts_are_found_whatever_lies_beside_them(tmp_path, others):
    for name in "set/train/a/1.png", "elsewhere/1.png", *(f"set/{name}" for name in others):
        save(tmp_path / name, top_lit(8, 8))
    (tmp_path / "set" / "train" / "b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "set")
    _, y, test, _ = pictures.read_labelled(tmp_path / "set", None)
    assert (y.tolist(), test[1].tolist()) == (["a", "b"], ["a"])


def test_a_class_may_be_called_train(tmp_path):
    for name in "train/1.png", "test tube/1.png", "car/1.png":
        save(tmp_path / name, top_lit(8, 8))
    assert pictures.read_labelled(tmp_path, None).y.tolist() == ["car", "test tube", "train"]


@pytest.mark.parametrize("pixels", [np.full((8, 8), 4000, np.uint16), np.full((8, 8), 300, np.float32)])
def test_measurements_that_bytes_would_flatten_are_refused(tmp_path, pixels):
    save(tmp_path / "a" / "1.tif", pixels)
    with pytest.raises(ValueError, match="array yourself"):
        pictures.read_labelled(tmp_path, None)


def test_unlabelled_test_images_are_the_ones_to_predict_on(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=np.zeros((2, 8, 8)), y_train=[0, 1], x_test=np.zeros((3, 8, 8)))
    assert len(pictures.read_array(tmp_path / "a.npz")) == 3
