"""Which nodes are really free, which jobs may be stopped, and the lines that stop them."""

import json
import shlex

import pytest

import rackcost
from rackcost.errors import InputError

NODE_HOUR_USD = 4 * 3
SQUEUE = "JOBID|STATE|NODELIST|TIME|REQUEUE|BATCH_FLAG|RESERVATION|EXCLUSIVE|NAME\n"
SMALL, LARGE = "1|RUNNING|a1|50:00|1|1|||small\n", "2|RUNNING|b[1-3]|50:00|1|1|||large\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "racks").write_text("BlockName=a Nodes=a[1-4]\nBlockName=b Nodes=b[1-4]\n")
    return tmp_path


@pytest.fixture
def defrag(folder):
    def run(jobs, states=None, **options):
        (folder / "jobs").write_text(jobs)
        (folder / "states").write_text(states or "")
        files = {"topology": "racks", "jobs": "jobs", "node_states": states and "states"}
        return rackcost.defrag(**files, slice=4, want=1, price=3, **options)

    return run


def notes(frame):
    return " ".join(frame.attrs["notes"])


@pytest.mark.parametrize(
    "small",
    [
        "1|RUNNING|a1|50:00|0|1|||no-requeue",
        "1|RUNNING|a1|50:00|1|0|||srun",
        "1|RUNNING|a1|50:00|1|1|team||reserved",
        "1|NEWER_STATE|a1|50:00|1|1|||unknown",
        "1+0|RUNNING|a1|50:00|1|1|||actor\n1+1|RUNNING|a2|50:00|0|1|||learner",
    ],
)
def test_a_job_whose_going_is_unsafe_or_useless_stays(defrag, small):
    assert defrag(SQUEUE + SMALL + LARGE).job_id.tolist() == ["1"]
    assert defrag(f"{SQUEUE}{small}\n{LARGE}").job_id.tolist() == ["2"]


def test_a_heterogeneous_job_goes_whole(defrag, cli):
    jobs = f"{SQUEUE}7+0|RUNNING|a1|50:00|1|1|||actor\n7+1|RUNNING|b[1-4]|50:00|1|1|||learner\n"
    frame = defrag(jobs)
    assert frame[["job_id", "nodes", "cost_usd"]].to_numpy().tolist() == [["7", 5, 5 * 12]]
    assert "scontrol requeuehold 7\n" in cli("defrag --topology racks --jobs jobs").out
    with pytest.raises(InputError, match="in the way"):
        defrag(jobs, protect="learner")


def test_a_reserved_node_works_but_does_not_come_free(defrag):
    states = "NODELIST|STATECOMPLETE\na1|allocated+reserved\na[2-4],b4|idle\nb[1-3]|allocated\n"
    frame = defrag(SQUEUE + SMALL + LARGE, states)
    assert (frame.job_id.tolist(), notes(frame)) == (["2"], "")
    row = rackcost.fragmentation(topology="racks", node_states="states", jobs="jobs")
    assert (row.busy_nodes[0], row.down_nodes[0]) == (4, 0)


def test_blocked_nodes_come_free_with_the_job_that_took_their_rack(defrag):
    states = "NODELIST|STATECOMPLETE\na1,b[1-3]|mixed\na[2-4]|idle+blocked\nb4|idle\n"
    by_state = defrag(SQUEUE + SMALL + LARGE, states)
    by_job = defrag(SQUEUE + SMALL.replace("|||", "||TOPO|") + LARGE)
    for frame in (by_state, by_job):
        cells = frame[["job_id", "cost_usd", "free_nodes", "action"]].to_numpy().tolist()
        assert cells == [["1", NODE_HOUR_USD, 1, "wait"]]


def test_a_capture_that_cannot_show_says_which_command_does(defrag):
    said = notes(defrag("JOBID|NODELIST\n1|a1,b1\n", "NODELIST|STATE\na[1-4],b[1-4]|idle\n"))
    assert "Requeue:|,BatchFlag:|" in said
    assert "StateComplete" in said


@pytest.mark.parametrize("cells", [("preemptible", "no", "yes"), ("Protected", "yes", "")])
def test_a_sheet_keeps_a_job(defrag, cells):
    sheet = "job,node,{}\n1,a1,{}\n2,b[1-3],{}\n".format(*cells)
    assert defrag(sheet).job_id.tolist() == ["2"]


@pytest.mark.parametrize(
    "header", ["protcted", "do_not_preempt", "Evictable", "do_not_stop", "Movable", "elapsd_s"]
)
def test_a_column_that_would_change_the_plan_is_not_ignored(defrag, header):
    with pytest.raises(InputError, match=f"column '{header}'"):
        defrag(f"job,node,{header}\n1,a1,1\n2,b1,0\n")
    assert rackcost.fragmentation(topology="racks", jobs="jobs").busy_nodes[0] == 2
    assert len(defrag(f"job,node,run_{header},start\n1,a1,1,x\n2,b1,0,x\n")) == 1


def node(name, offers=(), taints=(), labels=(), rack_label="nvidia.com/gpu.clique"):
    offers = {"cpu": "100", "memory": "800Gi", "nvidia.com/gpu": "4", **dict(offers)}
    ready = {"type": "Ready", "status": "True"}
    fields = ("key", "value", "effect")
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {rack_label: name[0], **dict(labels)}},
        "spec": {"taints": [dict(zip(fields, taint.split(), strict=True)) for taint in taints]},
        "status": {"allocatable": offers, "conditions": [ready]},
    }


def pod(host, asks=None, owner="Job", marks=(), name="", **spec):
    name, asks = name or f"on-{host}", asks or {"nvidia.com/gpu": "4"}
    owners = [{"kind": owner, "name": f"of-{name}"}]
    metadata = {"name": name, "namespace": "ml", "ownerReferences": owners}
    return {
        "kind": "Pod",
        "metadata": metadata | {"annotations": dict(marks)},
        "spec": {"nodeName": host, "containers": [{"resources": {"limits": asks}}], **spec},
    }


@pytest.fixture
def kubectl(folder):
    """Save racks a and b of two nodes each, with these nodes in place of theirs, and these pods."""

    def save(*items, **every_node):
        nodes = {name: node(name, **every_node) for name in ("a1", "a2", "b1", "b2")}
        nodes |= {item["metadata"]["name"]: item for item in items if item["kind"] == "Node"}
        pods = [item for item in items if item["kind"] == "Pod"]
        (folder / "nodes").write_text(json.dumps({"items": list(nodes.values())}))
        (folder / "pods").write_text(json.dumps({"items": pods}))
        return {"topology": "nodes", "jobs": "pods", "slice": 2}

    return save


MIG = {"nvidia.com/mig-1g.23gb": "7"}
GPUS = {"resources": {"requests": {"nvidia.com/gpu": 4}}}


@pytest.mark.parametrize(
    ("items", "free"),
    [
        ([node("a1", taints=["xid 79 NoExecute"])], 3),
        ([node("a1", taints=["soon x PreferNoSchedule", "nvidia.com/gpu x NoSchedule"])], 4),
        ([node(name, {"nvidia.com/gpu": "0"}) for name in ("a1", "a2")], 2),
        ([node(name, MIG | {"nvidia.com/gpu": "3"}) for name in ("a1", "a2")], 2),
        ([node("a1", {"nvidia.com/gpu": "28"}, labels={"nvidia.com/gpu.product": "X-MIG-1g"})], 3),
        ([pod("a1", MIG)], 3),
        ([pod("a1", {"cpu": "1"}, initContainers=[GPUS])], 3),
        ([pod("a1", {"cpu": "51000m"}), pod("b1", {"memory": "0.5Ti"})], 2),
        ([pod("a1", {"cpu": "30"}), pod("a1", {"cpu": "30"}, name="second")], 3),
        ([pod("a1", {"cpu": "50"}), pod("b1", {"cpu": "90"}, "DaemonSet")], 4),
        ([pod("elsewhere", {"cpu": "90"})], 4),
    ],
)
def test_nodes_that_are_not_free(kubectl, items, free):
    assert rackcost.fragmentation(**kubectl(*items)).free_nodes[0] == free


def test_a_taint_that_every_node_has_is_normal_unless_it_is_a_fault(kubectl):
    files = kubectl(node("a1", taints=["pool other NoSchedule"]), taints=["pool gpu NoSchedule"])
    assert rackcost.fragmentation(**files).free_nodes[0] == 3
    files = kubectl(taints=["node.kubernetes.io/disk-pressure x NoSchedule"])
    assert rackcost.fragmentation(**files).free_nodes[0] == 0


def test_rack_label(kubectl, folder):
    files = kubectl(rack_label="topology.k8s.aws/ultraserver-id")
    assert rackcost.fragmentation(**files).total_racks[0] == 2
    files = kubectl(rack_label="example.com/cabinet")
    assert rackcost.fragmentation(**files, rack_label="example.com/cabinet").total_racks[0] == 2
    with pytest.raises(InputError, match="--rack-label"):
        rackcost.fragmentation(**files)
    with pytest.raises(InputError, match=r"did you mean example\.com/cabinet"):
        rackcost.defrag(**files, rack_label="cabinet")
    (folder / "nodes").write_text("NAME STATUS ROLES CABINET\nn1 Ready <none> a\ncpu Ready <none>")
    frame = rackcost.fragmentation(topology="nodes", rack_label="example.com/cabinet")
    assert frame.total_nodes[0] == 1


@pytest.mark.parametrize(
    "gang",
    [
        {"marks": {"pod-group-name": "g"}},
        {"marks": {"scheduling.k8s.io/group-name": "g"}},
        {"marks": {"kueue.x-k8s.io/workload": "g"}},
        {"schedulingGroup": {"podGroupName": "g"}},
        {"workloadRef": {"name": "g", "podGroup": "workers"}},
    ],
)
def test_a_gang_goes_whole(kubectl, gang):
    pods = [pod(host, **gang) for host in ("a1", "b1", "b2")]
    assert rackcost.defrag(**kubectl(*pods)).nodes.tolist() == [3]


def test_groups_that_overlap_are_one_job(kubectl):
    marks = [{"job-name": "x"}, {"job-name": "y", "pod-group-name": "g"}]
    marks.append({"job-name": "x", "pod-group-name": "g"})
    pods = [pod(host, marks=each) for host, each in zip(("a1", "b1", "b2"), marks, strict=True)]
    assert rackcost.defrag(**kubectl(*pods)).nodes.tolist() == [3]


@pytest.mark.parametrize("key", ["kueue.x-k8s.io/cluster-queue-name", "kai.scheduler/queue"])
def test_any_queue_protects(kubectl, key):
    marks = {"kueue.x-k8s.io/local-queue-name": "team", key: "prod"}
    files = kubectl(pod("a1", marks=marks), pod("b1"), pod("b2"))
    assert rackcost.defrag(**files, protect="prod").job_racks.tolist() == ["b", "b"]


def patches(kind, name, stop, resume):
    line = f"kubectl patch {kind} {name} --namespace=ml --type=merge --patch"
    return [[*line.split(), json.dumps({"spec": spec})] for spec in (stop, resume)]


STOP, RESUME = {"suspend": True}, {"suspend": False}


@pytest.mark.parametrize(
    ("owner", "marks", "lines"),
    [
        (
            "Job",
            {"kueue.x-k8s.io/workload": "w $(x)"},
            [["kueuectl", do, "workload", "w $(x)", "--namespace=ml"] for do in ("stop", "resume")],
        ),
        ("Job", {}, patches("job", "of-p", STOP, RESUME)),
        ("Job", {"jobset.sigs.k8s.io/jobset-name": "s"}, patches("jobset", "s", STOP, RESUME)),
        ("MPIJob", {}, patches("mpijob", "of-p", {"runPolicy": STOP}, {"runPolicy": RESUME})),
        ("ReplicaSet", {}, [["kubectl", "delete", "pod", "p", "--namespace=ml"]]),
        ("Trainer", {}, [["kubectl", "get", "trainer", "--namespace=ml"]]),
        (
            "Job",
            {"kueue.x-k8s.io/local-queue-name": "q"},
            [["kubectl", "get", "workload", "--namespace=ml"]],
        ),
    ],
)
def test_the_lines_stop_a_job_without_failing_it(kubectl, cli, owner, marks, lines):
    kubectl(pod("a1", owner=owner, marks=marks, name="p"))
    page = cli("defrag --topology nodes --jobs pods --slice 2").out
    printed = page[page.index("# For your review") :].splitlines()
    assert [shlex.split(line) for line in printed if not line.startswith("#")] == lines
