"""``plan --emit``: what Slurm and Kubernetes need of the lines."""

import re

import pytest
import yaml

from rackcost.planning.schedulers import JobRequest, kueue_lines, slurm_lines

PLAN = "plan --model llama3-8b --gpus 128 --segment 16 --emit"


def directives(lines):
    assert lines[0] == "#!/bin/bash"
    assert all(line.startswith("#") for line in lines)
    options = (line.split()[1].removeprefix("--") for line in lines if line.startswith("#SBATCH"))
    return dict(option.partition("=")[::2] for option in options)


def objects(lines):
    return {each["kind"]: each for each in yaml.safe_load_all("\n".join(lines)) if each}


def test_the_batch_header_asks_for_tasks_cpus_and_rack_order(cli):
    text = cli(f"{PLAN} slurm").out
    wanted = {"nodes": "32", "ntasks-per-node": "4", "gpus-per-node": "4", "exclusive": ""}
    wanted |= {"segment": "16", "distribution": "block", "requeue": ""}
    assert wanted.items() <= directives(text.splitlines()).items()
    assert "BlockAsNodeRank" in text
    assert "accepted and ignored" in text


def test_the_manifests_objects_name_each_other(cli):
    found = objects(cli(f"{PLAN} kueue").out.splitlines())
    job, pod = found["Job"]["spec"], found["Job"]["spec"]["template"]["spec"]
    assert found["Job"]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]
    assert (job["completionMode"], repr(job["parallelism"]), job["completions"]) == (
        "Indexed",
        "32",
        32,
    )
    assert job["template"]["metadata"]["annotations"] == {
        "kueue.x-k8s.io/podset-slice-required-topology": "nvidia.com/gpu.clique",
        "kueue.x-k8s.io/podset-slice-size": "16",
    }
    (claim,), (container,) = pod["resourceClaims"], pod["containers"]
    channel = found["ComputeDomain"]["spec"]["channel"]
    assert claim["resourceClaimTemplateName"] == channel["resourceClaimTemplate"]["name"]
    assert container["resources"] == {
        "limits": {"nvidia.com/gpu": 4},
        "claims": [{"name": claim["name"]}],
    }
    assert pod["subdomain"] == found["Service"]["metadata"]["name"]


def test_part_of_a_node_asks_only_for_its_own_gpus():
    job = JobRequest("m", "gb200", 2, 4, 1, True)
    header = directives(slurm_lines(job))
    assert (header["nodes"], header["gpus-per-node"], header["cpus-per-task"]) == ("1", "2", "8")
    assert not {"segment", "exclusive"} & set(header)
    found = objects(kueue_lines(job))
    (container,) = found["Job"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"limits": {"nvidia.com/gpu": 2}}
    assert set(found) == {"Job", "Service"}


@pytest.mark.parametrize(
    ("job", "gpu", "has_domain"),
    [
        (JobRequest("m", "gb200", 64, 4, 1, True), "nvidia.com/gpu", True),
        (JobRequest("m", "mi300x", 64, 8, 1, False), "amd.com/gpu", False),
    ],
)
def test_a_slice_of_one_asks_for_no_segment(job, gpu, has_domain):
    assert "segment" not in directives(slurm_lines(job))
    found = objects(kueue_lines(job))
    template = found["Job"]["spec"]["template"]
    assert ("metadata" in template, "ComputeDomain" in found) == (False, has_domain)
    assert list(template["spec"]["containers"][0]["resources"]["limits"]) == [gpu]


@pytest.mark.parametrize("model", ["", "a\n#SBATCH --hold: $(x)", "模型", "-" + "Long_" * 40])
def test_any_model_gives_a_name_that_is_a_dns_label(model):
    job = JobRequest(model, "gb200", 10_000_000, 4, 16, True)
    name = objects(kueue_lines(job))["Job"]["metadata"]["name"]
    assert re.fullmatch("[a-z][-a-z0-9]{0,61}[a-z0-9]", f"{name}-{job.nodes}")
    assert directives(slurm_lines(job))["job-name"] == name


def test_a_last_node_that_is_part_full_leaves_the_others_full():
    header = directives(slurm_lines(JobRequest("m", "h100", 12, 8, 1, False)))
    assert (header["nodes"], header["ntasks"], header["distribution"]) == ("2", "12", "plane=8")
