"""--data: the user's own tables, and saving a calibrated system into them."""

import datetime
import math
import shutil

import openpyxl
import pytest

from rackcost.catalog.files import data_path
from rackcost.catalog.saving import save_system
from rackcost.catalog.tables import Catalog, open_catalog
from rackcost.errors import InputError

BUILTIN = Catalog()
TABLES = ("accelerators", "systems", "prices", "models")


@pytest.fixture
def load(tmp_path):
    def run(**tables):
        for table, text in tables.items():
            (tmp_path / f"{table}.csv").write_text(text)
        return open_catalog(tmp_path)

    return run


def test_a_copy_of_the_builtin_tables_changes_nothing(tmp_path):
    for table in (*TABLES, "field_rates", "job_mix"):
        shutil.copy(data_path(table), tmp_path)
    copy = open_catalog(tmp_path)
    for table in TABLES:
        assert repr(getattr(copy, table)) == repr(getattr(BUILTIN, table))
    assert copy.user_table("job_mix") == str(tmp_path / "job_mix.csv")


@pytest.mark.parametrize("extension", ["csv --decimal-comma", "json", "xlsx"])
def test_the_output_of_show_is_a_starting_point(cli, tmp_path, extension):
    for table in ("systems", "prices", "models"):
        assert cli(f"show {table} -o {tmp_path}/{table}.{extension}").code == 0
    for table in ("systems", "prices", "models"):
        assert cli(f"show {table} --csv --data {tmp_path}") == cli(f"show {table} --csv")


def test_a_base_passes_on_figures_and_prices_but_not_its_identity(load):
    catalog = load(
        systems="name,base,nic_gbps,nodes_per_domain\nHall-B,hall-a,,16\nhall-a,NVL72,800,\n",
        prices="system,name,usd_per_gpu_hour\nhall-a,Reserved,$3.10\n",
    )
    hall = catalog.system("hall-b")
    assert (hall.name, hall.accelerator) == ("Hall-B", "gb200")
    assert (hall.nic_gbps, hall.nodes_per_domain, hall.aliases) == (800, 16, "")
    prices = catalog.prices_of(hall)
    assert (prices["reserved"].usd_per_gpu_hour, prices["owned"].usd_per_gpu_hour) == (3.1, 1.86)
    assert catalog.system("nvl72").nic_gbps == 400


def test_a_replaced_row_keeps_aliases_family_and_recipe_but_not_the_old_source(load):
    catalog = load(
        accelerators="name,bf16_tflops,fp4_tflops,hbm_gib,hbm_gb_s,family\nb200,1125,,180,8000,\n",
        systems="name,nic_gbps\ngb200-nvl72,800\n",
        prices="system,name,usd_per_gpu_hour\ngb200,reserved,3\n",
        models="name,layers,hidden,heads,seq_len\nllama3-70b,40,8192,64,\n",
    )
    chip = catalog.accelerators["b200"]
    assert (chip.family, chip.achievable_bf16_tflops) == ("blackwell", 1745 / 2)
    assert math.isnan(chip.fp4_tflops)
    assert (catalog.system("nvl72").nic_gbps, catalog.system("nvl72").gpus_per_node) == (800, 4)
    price = catalog.prices["gb200-nvl72", "reserved"]
    assert (price.provider, price.as_of, price.source) == ("", "", "prices.csv")
    model = catalog.model("llama3.3-70b")
    assert (model.layers, model.dense_layers, model.kv_heads, model.seq_len) == (40, 40, 8, 8192)


def test_a_new_model_is_completed_as_shape_flags_are(load):
    model = load(models="name,layers,hidden,heads,gated,team\nm,2,768,12,no,x\n").model("m")
    assert (model.kv_heads, model.head_dim, model.ffn, model.gated) == (12, 64, 3072, 0)


def test_a_workbook_date_becomes_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["System", "Name", "USD per GPU hour", "As of"])
    book.active.append(["h100", "ours", 2.5, datetime.date(2026, 6, 30)])
    book.save(tmp_path / "Prices.xlsx")
    assert open_catalog(tmp_path).prices["dgx-h100", "ours"].as_of == "2026-06-30"


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("systems", "name,base,nic_gbps\na,h100,-4", r"systems.csv, row 2, column nic_gbps: -4 is"),
        (
            "systems",
            "name,base\na,h100\n\nA,h200",
            "row 4, column name: 'A' is a duplicate of row 2",
        ),
        ("systems", "name,base\na,b\nb,c\nc,b", "b -> c -> b is a circle"),
        ("systems", "name,base\na,a", "a -> a is a circle"),
        ("systems", "name,base\na,dgx-h10", "column base: .* did you mean dgx-h100"),
        ("systems", "name,base,accelerator\na,h100,h1000", "column accelerator: .* mean h100"),
        ("systems", "name,accelerator\na,h100", "needs gpus_per_node, nodes_per_domain, scale_up"),
        ("systems", "name,base,nic_gbs\na,h100,1", "misspelling of nic_gbps"),
        ("systems", "name,bsae\na,h100", "misspelling of base"),
        ("systems", "name,base,base\na,h100,h200", "both give base"),
        ("systems", "name,base\n,h100", "row 2, column name: is empty"),
        ("systems", 'name,base\n"a,b",h100', "cannot be a name"),
        ("systems", "name,base,aliases\na,h100,nvl72", "already means gb200-nvl72"),
        ("systems", "name,base,hbm_gib\na,h100,96", "described in accelerators.csv"),
        ("systems", "name,base,scale_up_topology\na,h100,torus", "use switch or mesh"),
        ("system", "name,base\na,h100", r"system\.csv would not be read: call it systems\.csv"),
        ("other", "name", "holds no table"),
        ("prices (1)", "name", "call it prices.csv"),
        ("prices", "system,name,usd_per_gpu_hour\nh10,a,1", "column system: 'h10' is not a known"),
        ("prices", "system,name,usd_per_gpu_hour\nh100,3y,1", "start the name with a letter"),
        ("prices", "system,name,price\nh100,a,1", "misspelling of usd_per_gpu_hour"),
        ("accelerators", "name,base,family\na,h100,hoper", "did you mean hopper"),
        ("accelerators", "name,base,achievable_bf16_tflops\na,h100,999", "above the peak of 989"),
        ("models", "name,base,kv_heads\na,llama3-8b,5", "row 2, column kv_heads: .* not divide"),
        ("models", "name,base,experts\na,llama3-8b,8", "needs top_k"),
    ],
    ids=lambda _: "",
)
def test_a_bad_table_is_refused_with_its_place(load, table, text, message):
    with pytest.raises(InputError, match=message):
        load(**{table: text})


def test_a_missing_folder_and_a_table_in_two_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read the data folder"):
        open_catalog(tmp_path / "gone")
    (tmp_path / "models.csv").touch()
    (tmp_path / "models.tsv").touch()
    with pytest.raises(InputError, match="both the models"):
        open_catalog(tmp_path)


@pytest.mark.parametrize("order", [1, -1])
def test_two_calibrations_under_one_name_are_both_kept(tmp_path, order):
    fits = [("h100", {"nic_efficiency": 0.8}, "a.log"), ("gb200", {"repair_days": 1.25}, "b.txt")]
    for base, values, source in fits[::order] * 2:
        save_system(str(tmp_path / "new"), "mine", base, values, source, BUILTIN)
    mine = open_catalog(tmp_path / "new").system("mine")
    assert (mine.base, mine.nic_efficiency, mine.repair_days) == ("dgx-h100", 0.8, 1.25)
    assert mine.source.split("; ") == ["a.log", "b.txt"][::order]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_saving_leaves_the_rest_of_the_file_as_it_was(tmp_path, encoding):
    old = 'Halls\r\nName;Base;Repair (h);Site\r\n"a";h100;1,5;Zürich\r\n\r\nNote: draft\r\n'
    new = (
        'Halls\r\nName;Base;Repair (h);Site;node_mtbf_days;source\r\n"a";h100;1,5;Zürich;;\r\n'
        "b;dgx-h200;36;;123,4560;'=log\r\n\r\nNote: draft\r\n"
    )
    (tmp_path / "systems.csv").write_bytes(old.encode(encoding))
    values = {"repair_days": 1.5, "node_mtbf_days": 123.456}
    save_system(str(tmp_path), "b", "h200", values, "=log", BUILTIN)
    assert (tmp_path / "systems.csv").read_bytes() == new.encode(encoding)


def test_saving_never_drops_letters_that_the_encoding_lacks(tmp_path):
    old = "name,base,site\na,h100,Zürich\n".encode("cp1252")
    (tmp_path / "systems.csv").write_bytes(old)
    with pytest.raises(InputError, match="save it as UTF-8"):
        save_system(str(tmp_path), "東京", "h200", {"repair_days": 1}, "log", BUILTIN)
    assert (tmp_path / "systems.csv").read_bytes() == old


@pytest.mark.parametrize(
    ("name", "base", "efficiency", "message"),
    [
        ("a,b", "h100", 0.5, "cannot be a name"),
        ("", "h100", 0.5, "cannot be a name"),
        ("nvl72", "h100", 0.5, "already means gb200-nvl72"),
        ("new", "h100", -1, "out of range"),
        ("mine", "h200", 0.5, "mine is not based on dgx-h200"),
    ],
)
def test_a_save_that_would_not_load_again_writes_nothing(tmp_path, name, base, efficiency, message):
    (tmp_path / "systems.csv").write_text(old := "name,base,scale_up_efficiency\nmine,h100,0.7\n")
    with pytest.raises(InputError, match=message):
        save_system(str(tmp_path), name, base, {"nic_efficiency": efficiency}, "log", BUILTIN)
    assert [path.read_text() for path in tmp_path.iterdir()] == [old]


def test_notes_on_how_a_table_was_read_reach_the_user(cli, tmp_path):
    (tmp_path / "systems.csv").write_bytes("name,base,note\nhall,h100,Москва\n".encode("cp1251"))
    assert "save it as UTF-8" in cli(f"show systems hall --data {tmp_path}").err
