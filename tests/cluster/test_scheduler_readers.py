import json
import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackcost.cluster.readers.job_mixes import read_mixes
from rackcost.cluster.readers.kubernetes import KubectlReader
from rackcost.cluster.readers.node_states import parse_state
from rackcost.cluster.readers.scheduler_file import State
from rackcost.cluster.readers.snapshot import read_scheduler_file as read_file
from rackcost.cluster.readers.snapshot import read_snapshot
from rackcost.errors import InputError
from rackcost.inputs.hostlist import expand_hostlist

FREE, BLOCKED, BUSY, RESERVED, RESERVED_BUSY, DOWN = State


def read_scheduler_file(path):
    return read_file(path, KubectlReader())


def wrapped(number):
    return {"set": True, "infinite": False, "number": number}


def node(name, clique, gpus=4, ready="True", **spec):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {"nvidia.com/gpu.clique": clique} if clique else {}},
        "spec": spec,
        "status": {
            "allocatable": {"nvidia.com/gpu": str(gpus)},
            "conditions": [{"type": "Ready", "status": ready}],
        },
    }


def pod(name, host, job, start="10:00", phase="Running", owner="Job", gpus=4):
    return {
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "ml",
            "labels": {"job-name": job},
            "ownerReferences": [{"kind": owner, "name": job}] if owner else [],
        },
        "spec": {
            "nodeName": host,
            "containers": [{"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}],
        },
        "status": {"phase": phase, "startTime": f"2026-03-01T{start}:00Z"},
    }


# Every form below describes one cluster: racks a (t1-t3) and b (t4-t6), with job 7 on t3 and t4.
RACKS = {"a": ["t1", "t2", "t3"], "b": ["t4", "t5", "t6"]}
STATES = {"t1": FREE, "t2": FREE, "t3": BUSY, "t4": BUSY, "t5": DOWN, "t6": FREE}
TOPOLOGIES = [
    "# racks\nblockname=a NODES=t[1-3] # first\nBlockName=b \\\n Nodes=t4,t5,t6\nBlockSizes=2,4\n",
    "me@login:~$ scontrol show topology\nBlockName=a BlockIndex=0 Nodes=t[1-3] BlockSize=2\n"
    "BlockName=b BlockIndex=1 Nodes=t[4-6] BlockSize=2\n"
    "AggregatedBlock=a,b BlockIndex=2 Nodes=t[1-6] BlockSize=4\nme@login:~$\n",
    "- topology: net\n  cluster_default: true\n  flat: true\n- topology: nvl\n  block:\n"
    "    blocks:\n    - block: a\n      nodes: t[1-3]\n    - block: b\n      nodes: t[4-6]\n",
    "NODE  CLIQUE\nt1 a\nt2 a\nt3 a\nt4 b\nt5 b\nt6 b\ncpu <none>\n",
    "Q3 racks\n\nRack;Host Name\na;t[1-3]\nb;t[4-6]\n",
]
SINFOS = [
    "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\np* up infinite 3 idle t[1-2,6]\n"
    "p* up infinite 2 alloc t[3-4]\np* up infinite 1 idle* t5\n"
    "q up 1:00 1 idle t1\nr up 1:00 0 n/a\n",
    "NODELIST|STATE|REASON\nt[1-2]|idle|none\nt6|idle~|none\nt[3-4]|mixed|none\nt5|drained|a | b\n",
    "t[1-2]|idle|none\nt6|planned|none\nt[3-4]|allocated+|none\nt5|down*|Not responding\n",
    "NODELIST|STATECOMPLETE|REASON\nt[1-2]|idle+cloud+powered_down|none\nt6|idle|none\n"
    "t[3-4]|allocated+planned|none\nt5|idle+drain|fan\n",
    "\x1b[32mt[1-2,6]\x1b[0m|idle+planned|none\nt[3-4]|mixed|none\nt5|idle+not_responding|none\n",
    "HOSTNAMES|STATE|NODELIST |STATE \nx|idle|t[1-2,6] |idle \nx|mixed|t[3-4] |mix \n"
    "x|down|t5 |down \n",
    "Sun Mar 01 10:00:00 2026\nNODELIST NODES PARTITION STATE S:C:T REASON\n"
    "t[1-2,6] 3 p idle 2:8:1 none\nt[3-4] 2 p alloc 2:8:1 none\nt5 1 p drain 2:8:1 bad fan\n",
    "".join(
        f"NodeName={name} Arch=aarch64\n   State={word} ThreadsPerCore=1\n\n"
        for name, word in zip(
            STATES, ["IDLE", "IDLE+CLOUD", "MIXED", "ALLOCATED", "IDLE+DRAIN", "IDLE"], strict=True
        )
    ),
    json.dumps(
        {
            "sinfo": [
                {"node": {"state": ["IDLE"]}, "nodes": {"nodes": ["t1", "t2", "t6"]}},
                {"node": {"state": ["ALLOCATED"]}, "nodes": {"nodes": ["t3", "t4"]}},
                {"node": {"state": ["IDLE", "DRAIN"]}, "nodes": {"nodes": ["t5"]}},
            ]
        }
    ),
    json.dumps(
        {
            "nodes": [
                {"name": name, "state": "mixed" if state == BUSY else "idle"}
                | ({"state_flags": ["DRAIN"]} if state == DOWN else {})
                for name, state in STATES.items()
            ]
        }
    ),
]
SQUEUES = [
    "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n7 p my run me R 1:00:05 2 t[3-4]\n"
    "8_[1-4] p a (b) me PD 0:00 9 (ReqNodeNotAvail, UnavailableNodes:t[5,6])\n",
    "JOBID|STATE|NODES|NODELIST|TIME|TIME_LIMIT|PARTITION|NAME\n"
    "7|RUNNING|2|t[3-4]|1:00:05|UNLIMITED|p|my run\n8|PENDING|9||0:00|5:00|p|a|b\n",
    "```text\n7|RUNNING|2|t[3-4]|1:00:05|1-00:00:00|p|my\xa0run\n```\n",
    "7|RUNNING|2|t[3-4]|1:00:05|5:00:00|p|1|2|my run\n8|EXPEDITING|9||0:00|5:00|p|1|1|b\n",
    "JOBID|NAME|REASON|STATE|JOBID|TIME|NODELIST|PARTITION\n"
    "7|my run|None|RUNNING|9|1:00:05|t[3-4]|p\n8|a|b|None|NEWER_STATE|8|0:00||p\n",
    "Job ID;Nodes;Job Name;Partition;Elapsed (min)\n7;t3,t4;my run;p;60,0833333333\n",
    json.dumps(
        {
            "last_update": wrapped(13605),
            "jobs": [
                {"job_id": 7, "job_state": ["RUNNING"], "nodes": "t[3-4]", "name": "my run"}
                | {"partition": "p", "start_time": wrapped(10000), "time_limit": wrapped(90)},
                {"job_id": 8, "job_state": "PENDING", "nodes": ""},
            ],
        }
    ),
]
KUBECTL = json.dumps(
    {
        "kind": "List",
        "items": [
            node("k1", "u1.5"),
            node("k2", "u1.5"),
            node("k3", "u1.5", unschedulable=True),
            node("k4", "u2.5"),
            node("k5", "u2.5", gpus=3),
            node("k6", "u2.5", ready="Unknown"),
            node("k7", ""),
            node("cpu", "", gpus=0),
            pod("train-0", "k1", "train"),
            pod("train-1", "k4", "train"),
            pod("shell", "k1", "shell", start="10:30", owner=""),
            pod("old", "k2", "old", phase="Succeeded"),
            pod("agent", "k2", "agent", owner="DaemonSet"),
            pod("web", "k2", "web", gpus=0),
            {"kind": "Service"},
            pod("queued", None, "queued", phase="Pending"),
        ],
    }
)
MIX = "trace,nodes_or_gpus,unit,share_of_gpu_time\na,5-8,gpus,0.4\na,16,nodes,60%\na,all,gpus,1\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")

    def save(text, name="capture", encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding, "replace"))
        return str(folder / name)

    return save


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("n[08-10],x", ["n08", "n09", "n10", "x"]),
        ("n[99-100]-ib n[3,1,1]", ["n99-ib", "n100-ib", "n3", "n1", "n1"]),
        ("192.0.2.[9-10]", ["192.0.2.9", "192.0.2.10"]),
        ("(null)", []),
        ("10.0.10.5,10-0-10-5,r2-r1", ["10.0.10.5", "10-0-10-5", "r2-r1"]),
        ("r01-18,gb1-gb[2],gb01,login,gb02", ["r01-18", "gb1-gb2", "gb01", "login", "gb02"]),
    ],
)
def test_hostlists(text, hosts):
    assert expand_hostlist(text) == hosts


@pytest.mark.parametrize(
    "text",
    [
        *("n[3-1]", "n[1-9/2]", "n[1-", "n1]", "n[[1]]", "n[]", "gb[01-02]+", "block{a}", "a;b"),
        *("n[1-999999999]", "n[1-999]x[1-999]", "n" + "[1-2]" * 200, "n01,02", "n1, ..., n9"),
    ],
)
def test_impossible_hostlists(text):
    with pytest.raises(InputError, match="the host list"):
        expand_hostlist(text)


@pytest.mark.parametrize(
    "rest", ["-gb18", "-GB18", " - gb18", "\u2013gb18", "..18", ":gb18", " to gb18", " bis 18"]
)
def test_a_typed_range_is_refused_with_its_right_form(rest):
    with pytest.raises(InputError, match=r"write gb\[01-18\]"):
        expand_hostlist(f"login,gb01{rest}")


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(0, 5)), min_size=1, max_size=4))
def test_hostlist_ranges_match_counting(runs):
    text = ",".join(f"{low:02}-{low + more:02}" for low, more in runs)
    hosts = [f"n{low + step:02}" for low, more in runs for step in range(more + 1)]
    assert expand_hostlist(f"n[{text}]") == hosts


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (FREE, "idle IDLE~ idle# plnd Ready"),
        (BUSY, "alloc mix- comp"),
        (BLOCKED, "block idle+blocked"),
        (RESERVED, "resv idle$ idle+reserved+blocked"),
        (RESERVED_BUSY, "alloc$ allocated+reserved+planned"),
        (DOWN, "idle* drng down~ idle% mix@ ALLOCATED+DRAIN Ready,SchedulingDisabled"),
    ],
)
def test_state_words(state, words):
    assert {parse_state(word, "") for word in words.split()} == {state}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_form_reads_alike(saved, encoding):
    def read(text):
        return read_scheduler_file(saved(text.replace("\n", "\r\n"), encoding=encoding))

    assert [read(text).racks for text in TOPOLOGIES] == [RACKS] * len(TOPOLOGIES)
    assert [read(text).states for text in SINFOS] == [STATES] * len(SINFOS)
    for text in SQUEUES:
        (job,) = read(text).jobs
        assert (job.id, job.nodes, job.name, job.partition) == ("7", ("t3", "t4"), "my run", "p")
        assert job.elapsed_s == pytest.approx(3605)


def test_a_capture_in_windows_1252_is_read_with_a_note(saved):
    file = read_scheduler_file(saved(SQUEUES[1].replace("my run", "café"), encoding="cp1252"))
    assert file.jobs[0].name == "café"
    assert "UTF-8" in file.notes[0]


def test_kubernetes(saved):
    snapshot = read_snapshot(saved(KUBECTL), "", "")
    assert snapshot.racks == {"u1.5": ["k1", "k2", "k3"], "u2.5": ["k4", "k5", "k6"]}
    assert list(snapshot.states.values()) == [BUSY, FREE, DOWN, BUSY, DOWN, DOWN]
    assert [(job.id, job.nodes, job.elapsed_s, job.protected) for job in snapshot.jobs] == [
        ("ml/train", ("k1", "k4"), 1800, False),
        ("ml/shell", ("k1",), 0, True),
    ]
    assert "k7" in snapshot.notes[-2]
    assert "'Service' are left out" in snapshot.notes[-1]


def test_one_sheet_serves_for_everything(saved):
    path = saved(
        "node,rack,state,job,interval_s,owner\nt1,a,idle,,,\nt2,a,,7.0,never,x\n"
        "t3,a,drain,7;8,,y\nt4,b,running,9,10min,z\n"
    )
    snapshot = read_snapshot(path, "", "")
    assert snapshot.states == {"t1": FREE, "t2": BUSY, "t3": DOWN, "t4": BUSY}
    seven, eight, nine = snapshot.jobs
    assert (seven.nodes, seven.interval_s, nine.interval_s) == (("t2", "t3"), 0, 600)
    assert math.isnan(eight.interval_s)
    assert "owner" in snapshot.notes[0]
    assert read_snapshot("", "", path).racks == snapshot.racks


def test_names_with_a_dash_between_numbers_stay_names(saved):
    path = saved("node,rack\nr01-[05],a\nr01-06,a\nr02-18,b\n")
    assert read_scheduler_file(path).racks == {"a": ["r01-05", "r01-06"], "b": ["r02-18"]}


@pytest.mark.parametrize("cell", ["0", "0.0", "#N/A", "#REF!", "#NV", "\u2014", "?", "NULL", "nan"])
@pytest.mark.parametrize("state", ["idle", "up"])
def test_placeholders_are_no_jobs(saved, cell, state):
    path = saved(f"node,rack,state,job\nt1,a,{state},{cell}\nt2,a,alloc,0\nt3,a,alloc,#12\n")
    snapshot = read_snapshot(path, "", "")
    assert snapshot.states["t1"] == FREE
    assert [(job.id, job.nodes) for job in snapshot.jobs] == [("0", ("t2",)), ("#12", ("t3",))]


@pytest.mark.parametrize(
    ("header", "cell", "seconds"),
    [
        ("Elapsed (h)", "2:30", 9000),
        ("elapsed_hours", "2.5", 9000),
        ("Elapsed (h)", "2:30:05", 9005),
        ("Elapsed (min)", "2:30", 150),
        ("elapsed", "2:30", 150),
    ],
)
def test_a_header_gives_its_unit_to_a_clock(saved, header, cell, seconds):
    (job,) = read_scheduler_file(saved(f"job,node,{header}\n7,t3,{cell}\n")).jobs
    assert job.elapsed_s == seconds


def test_partial_files_say_what_is_assumed(saved):
    topology, jobs = saved(TOPOLOGIES[0], "topology"), saved(SQUEUES[0], "jobs")
    assert "--node-states" in read_snapshot(topology, "", jobs).notes[0]
    cut = read_snapshot(topology, saved("t[1-5]|idle|none\ncpu1|alloc|none"), "")
    assert (cut.states["t6"], "cut off" in cut.notes[0]) == (DOWN, True)
    on_cpus = saved("job,node\n5,cpu1\n", "jobs")
    assert read_snapshot(topology, saved("t[1-6]|idle\ncpu1|alloc"), on_cpus).jobs == []
    with pytest.raises(InputError, match=r"6 nodes \(3 free, 2 busy and 1 down\).*--topology"):
        read_snapshot("", saved(SINFOS[0]), "")


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        (0, "BlockName=a Nodes=t1\nBlockName=b Nodes=n[1-999999999]", "line 2: .* more than"),
        (0, "BlockName=a Nodes=t1\nBlockName=a Nodes=t2", "line 2: .* name of its own"),
        (0, "BlockName=a Nodes=t1\nBlockName=b Nodes=t1", "line 2: .* in both"),
        (0, "BlockName=a Nodes=t1 BlockSize=2\nBlockName=b Nodes=t", "line 2: .* cut off"),
        (0, "BlockName=a Nodes=t1,t\n2,t3", "line 2: .* cut off"),
        (0, "BlockName=a Nodes=t01-18", r"write t\[01-18\]"),
        (0, "node,rack\nt01-18,a\nt19-36,b", r"write t\[01-18\]"),
        (0, "node,rack\nt1,Rack 1\nt2,rack1", "'Rack 1' and 'rack1' may be one rack"),
        (0, "node,rack,state,job\nt1,a,idle,keiner", "row 2: the state is 'idle', but the job"),
        (0, "node,rack,job\nt1,a,0", "row 2: job '0' may mean no job"),
        (0, "node,rack,job\nt1,a,-1", "row 2: job '-1' may mean no job"),
        (0, "node,rack,job\nt1,a,7\nt2,a,vacant", "row 3: job 'vacant' may mean no job"),
        (0, "node,rack,state,job\nt1,a,up,7\nt2,a,up,TBD", "row 3: job 'TBD' may mean no job"),
        (0, "node,rack\nt1,rack-1\nt2,rack_01", "'rack-1' and 'rack_01' may be one rack"),
        (0, "node,rack\nt1,a\nt1.dc.example,a", "'t1' and 't1.dc.example' may be one node"),
        (0, "node,rack\nt01-ib to t18-ib,a", r"write t\[01-18\]-ib"),
        (0, "node,rack\nt01.dc-t18.dc,a", r"write t\[01-18\]\.dc"),
        (0, "node,rack\nt{01..18},a", r"write it like gb\[001-018\]"),
        (0, "node,rack,stat\nt1,a,down", "'stat' looks like a misspelling of state"),
        (0, "node,rack,state,jobb\nt1,a,up,7", "misspelling of job_id"),
        (1, "t[1-5]|idle\nT6|idle", "'t6' and 'T6' may be one node"),
        (2, SQUEUES[1] + "#N/A|RUNNING|1|t1|0:01|5:00|p|x", "line 4: .* no id"),
        (2, "job,node\nrun,t1\nRun,t2", "may be one job"),
        (2, "job,node,elapsed (days)\n7,t3,2:30", "row 2, .* no clear unit"),
        (0, "SwitchName=s Nodes=t[1-6]", "no blocks"),
        (0, "- topology: x\n  block: [", "line 2: .* YAML"),
        (0, SINFOS[0], "is sinfo output, which has no racks"),
        (0, "", "is empty"),
        (1, "NODELIST|STATE\nt1|idle\nt2|idl", "line 3: 'idl' is not a node state"),
        (1, "NODES STATE NODELIST\n3 idle t1,t2", "line 2: .* counts '3'"),
        (1, "x1|idle|none", "none of the racks' nodes"),
        (1, "Cluster|NodeName|TimeStart|TimeEnd|State\n", "calibrate outages"),
        (1, SINFOS[-2][:80], "line 1, column"),
        (2, "JobID|State|Start|End|NodeList\n1|RUNNING|x|y|t1", "sacct output"),
        (2, SQUEUES[1] + "9|RUNNING|1|zz1|0:01|5:00|p|x", "line 4: job '9' runs on 'zz1'"),
        (2, SQUEUES[1] + "9|RUNNING|1", "line 4: .* 3 fields"),
        (2, "job,node,elapsed_s\n7,t3,5\n7,t4,6", "row 3: .* another elapsed_s"),
        (2, "job,node,elapsed_s\n7,t3,-5", "row 2, column elapsed_s"),
        (2, 'job,node\n"7\nreboot",t3', "no job id"),
    ],
)
def test_bad_files_name_their_line(saved, part, text, message):
    paths = [saved(TOPOLOGIES[0], "topology"), "", ""]
    paths[part] = saved(text)
    with pytest.raises(InputError, match=message):
        read_snapshot(*paths)


def test_job_mix(saved):
    assert read_mixes(saved(MIX)) == {"a": [(8, True, 0.4), (16, False, 0.6)]}


SCRAPS = st.text("[]{}|,;:=-+*#\\\"'() \n\t019nt", max_size=8) | st.text(max_size=4)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | SCRAPS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(SCRAPS, inner, max_size=2),
    max_leaves=3,
)


def result_or_one_line(read, *arguments):
    try:
        read(*arguments)
    except InputError as error:
        assert "\n" not in str(error)


@settings(max_examples=200)
@given(st.text("[],-019n +", max_size=16) | st.text())
def test_fuzzed_hostlists(text):
    result_or_one_line(expand_hostlist, text)


@pytest.mark.parametrize("whole", [*TOPOLOGIES, *SINFOS, *SQUEUES, KUBECTL, MIX], ids=len)
@settings(max_examples=25)
@given(data=st.data())
def test_fuzzed_text(saved, whole, data):
    start = data.draw(st.integers(0, len(whole)))
    end = start + data.draw(st.sampled_from([0, 1, 5, len(whole)]))
    path = saved(whole[:start] + data.draw(SCRAPS) + whole[end:])
    result_or_one_line(read_mixes if whole is MIX else read_scheduler_file, path)


def slots(value):
    """Every place in a JSON document, as its container and its key."""
    with suppress(TypeError):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if not isinstance(value[key], str):
                yield from slots(value[key])


@pytest.mark.parametrize("whole", [*SINFOS[-2:], SQUEUES[-1], KUBECTL], ids=len)
@settings(max_examples=60)
@given(data=st.data())
def test_fuzzed_json(saved, whole, data):
    document = json.loads(whole)
    container, key = data.draw(st.sampled_from(list(slots(document))))
    container[key] = data.draw(JSON_VALUES)
    path = saved(json.dumps(document))
    topology = path if whole is KUBECTL else saved(TOPOLOGIES[0], "topology")
    files = (path, "") if whole in SINFOS else ("", path)
    result_or_one_line(read_snapshot, topology, *files)
