import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from boxless.core.errors import DatasetError
from boxless.data import datasets, sheets
from boxless.data.names import match_names
from tests.data.files import pictures, problems, read, splits_of, tags_of, write

TAGS = {"im/a.jpg": ["ship", "tank"], "im/b.png": [], "im/c.JPG": ["ship"]}
SPLITS = {"im/a.jpg": "train", "im/b.png": "train", "im/c.JPG": "test"}
PLAIN = "image,tags,split\nim/a.jpg,ship;tank,train\nim/b.png,,train\nim/c.JPG,ship,test\n"
FORMS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n").replace("/", "\\"),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": 'sep=;\nImage;Tags;Split\na;"ship;tank";Train\nb;;train\nc;ship;TEST\n',
    "title and gaps": "Harbour survey,,\n,,\n" + PLAIN.replace("\n", "\n\n"),
    "commas in the cell": 'File Name,Labels,set\na.jpg,"ship, tank",trainval\nb,none,train\nc.jpg,ship,test',
    "row per tag": "image,label,split\na,ship,train\nb,,train\nc,ship,test\na,tank,train\n",
    "flags": ",image,ship,tank,note,split\n0,a,1,TRUE,ok,train\n1,b,0,,hazy,train\n2,c,1.0,0,,test\n",
    "pandas lists": "image,tags,split\na,\"['ship', 'tank']\",train\nb,[],train\nc,['ship'],test\n",
    "column per tag": "image,tag1,tag2,split\na,ship,tank,train\nb,,,train\nc,ship,,test\n",
    "tile extents": "image,tags,split,xmin,ymin,xmax,ymax\n" + PLAIN[17:].replace("\n", ",5e5,4e6,6e5,5e6\n"),
    "exported flags": "image,ship,tank,split\na,1e0,1.00E+00,train.\nb,0e0,0,train\nc,\uff11,0,test\n",
    "control characters": PLAIN.replace("ship;", "\x1b[32mship\x1b[0m;").replace("tank", "tank\0"),
    "spelling": "image,tags,split\n./im/a.jpg, Ship | tank|,train\nb,,\nc,ship,test\n",
}


@pytest.fixture
def folder(tmp_path):
    pictures(tmp_path, *TAGS)
    for stray in (".DS_Store", "im/Thumbs.db", "im/._a.jpg", "__MACOSX/im/a.jpg"):
        write(tmp_path / stray, "junk")
    return tmp_path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(folder, form):
    dataset = read(write(folder / "tags.csv", FORMS[form]))
    assert (tags_of(dataset), splits_of(dataset), dataset.unlisted) == (TAGS, SPLITS, [])


def test_parquet_lists_keep_a_semicolon_in_a_class(folder):
    table = {"image": list(TAGS), "tags": [["a;b", "tank"], None, ["a;b"]], "split": list(SPLITS.values())}
    pq.write_table(pa.table(table), folder / "tags.parquet")
    assert list(tags_of(read(folder / "tags.parquet")).values()) == [["a;b", "tank"], [], ["a;b"]]


def test_workbook_with_a_cover_sheet_numbers_for_names_and_merged_cells(tmp_path):
    pictures(tmp_path, "007.jpg", "008.jpg", "010.jpg")
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (("image", "tags", "split"), (7, "ship", "train"), (8, None, "val"), (10, None, "train")):
        sheet.append(row)
    sheet.merge_cells("B2:B3")
    book.save(tmp_path / "tags.xlsx")
    assert tags_of(read(tmp_path / "tags.xlsx")) == {"007.jpg": ["ship"], "008.jpg": ["ship"], "010.jpg": []}


def test_an_image_with_no_row_is_reported_and_is_no_negative(folder):
    pictures(folder, "im/more/d.jpg", "holiday/e.jpg", "im/runs/x/picture.png")
    write(folder / "im/runs/x/dvc.yaml", "")
    dataset = read(write(folder / "tags.csv", PLAIN))
    assert tags_of(dataset) == TAGS
    assert dataset.unlisted == ["im/more/d.jpg"]
    assert "im/more/d.jpg" in dataset.notes[0]


def test_odd_names_and_paths_outside_the_table_folder(tmp_path):
    odd = "it's $(x); é.jpg"
    pictures(tmp_path, unicodedata.normalize("NFD", f"my tiles/{odd}"), "my tiles/b.jpg")
    text = f'image,tags,split\n../my tiles/{odd},"""$HOME"" 船",train\n{tmp_path}/my tiles/b.jpg,,val\n'
    dataset = read(write(tmp_path / "tables/tags.csv", text))
    assert [sample.tags for sample in dataset.samples] == [(), ('"$HOME" 船',)]
    assert dataset.samples[0].name == "../my tiles/b.jpg"


def test_every_problem_is_listed_with_its_row(folder):
    pictures(folder, "im/a.png", "im/cut.jpg", "im/cut2.png", "im/cut3.bmp", "im/cut4.tif")
    for cut in folder.glob("im/cut*"):
        cut.write_bytes(cut.read_bytes()[:-300])
    write(folder / "im/empty.jpg", "")
    lines = {
        "gone.jpg,ship,train": "no image 'gone.jpg'",
        "other/b.png,ship,train": "no image 'other/b.png'",
        "a,ship,train": "im/a.jpg or im/a.png",
        "b,ship,later": "split 'later'",
        ",ship,train": "no image name",
        "c,ship,tank,train": "4 cells",
        "im/a.jpg,#REF!,train": "#REF!",
        "im/a.jpg,ship,test": "'test', but 'train'",
        **{f"{name},ship,train": "cannot be read" for name in ("cut", "cut2", "cut3", "cut4", "empty")},
    }
    found = problems(write(folder / "tags.csv", "\n".join(["image,tags,split", *lines])))
    assert len(found) == len(lines)
    for row, cause in enumerate(lines.values(), 2):
        assert any(f"tags.csv:{row}:" in problem and cause in problem for problem in found), (row, found)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("a.jpg,ship\n", "no header"),
        ("image,tags\n", "lists no image"),
        ("image,tags\na,\nb,\n", "no image has a tag"),
        ("image,tags,split\na,ship,test\n", "no tagged image is in the train split"),
        ("image,tags\na,ship\n", "no image can be held out"),
        ("image,tags,tags\na,x,y\n", "two columns"),
        ("image,what\na,ship\n", "no `tags` column"),
        ("image,ship\na,1\nb,0\nc,maybe\n", "tags.csv:4: ship is 'maybe'"),
        ('image,tags\na,"ship\nb,\nc,ship\n', "tags.csv:2: unexpected end"),
        ("image,tags\na,réservoir\n".encode("cp1252"), "tags.csv:2: the encoding is not UTF-8"),
    ],
)
def test_refusals_name_the_cause(folder, text, cause):
    assert cause in problems(write(folder / "tags.csv", text))[0]


@pytest.mark.parametrize("name", ["tags.xlsx", "tags.parquet", "tags.json", "tags.xml", "tags.docx"])
def test_a_damaged_file_is_named(folder, name):
    assert name in problems(write(folder / name, PLAIN))[0]


@pytest.mark.parametrize(
    ("module", "limit"),
    [(datasets, "MAX_PIXELS"), (datasets, "MAX_CLASSES"), (sheets, "MAX_ROWS"), (sheets, "MAX_BYTES")],
)
def test_limits(folder, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    assert "over the limit of 1" in problems(write(folder / "tags.csv", PLAIN))[0]


def test_names_match_across_folders_and_suffixes():
    known = ["JPEGImages/1.jpg", "test/2.jpg", "x.y.tif", "my tile.jpg", "a/3.jpg", "b/3.jpg"]
    names = ["1.png", "other/2.jpg", "data/test/2", "x.y", "out/my_tile.png", "out/b__3.jpg", "9.jpg"]
    assert match_names(names, known) == {
        "1.png": "JPEGImages/1.jpg",
        "data/test/2": "test/2.jpg",
        "x.y": "x.y.tif",
        "out/my_tile.png": "my tile.jpg",
        "out/b__3.jpg": "b/3.jpg",
    }
    assert match_names(["train/2.jpg"], known) == {}
    for one, other in ((["3"], known), (known, ["3"])):
        with pytest.raises(DatasetError, match=r"a/3\.jpg or b/3\.jpg"):
            match_names(one, other)
