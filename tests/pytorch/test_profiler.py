"""What PyTorch's profiler shows, and how that matches Weft's trace."""

import json
import os
from typing import Any

import torch
import torch.distributed as dist

from ranks import Rank, job

Event = dict[str, Any]


def from_all(me: Rank, own: list[Event]) -> list[list[Event]]:
    (me.folder / f"{me.rank}.json").write_text(json.dumps(own))
    me.meet()
    return [json.loads((me.folder / f"{rank}.json").read_text()) for rank in range(me.size)]


@job(4, init=False)
def test_metadata_is_equal_on_all_ranks_and_finds_wefts_calls(me: Rank) -> None:
    os.environ.update(NCCL_PROFILER_PLUGIN="trace", WEFT_OUTPUT_DIR=str(me.folder))
    me.init()
    uneven = dist.new_group([0, 1, 3], group_desc="three of four")
    splits = [(me.rank + peer) % 2 + 1 for peer in range(me.size)]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as run:
        dist.all_reduce(torch.ones(3).to_sparse())  # Several of Weft's calls.
        sending = dist.isend(torch.ones(2), (me.rank + 1) % me.size)
        dist.recv(torch.ones(2), (me.rank - 1) % me.size)
        sending.wait()
        dist.all_to_all_single(torch.ones(6), torch.ones(6), splits, splits)
        dist.all_gather_single(torch.ones(20).half(), torch.ones(5).half(), async_op=True).wait()
        if me.rank != 2:
            dist.all_reduce(torch.ones(7), group=uneven)
    dist.destroy_process_group()
    run.export_chrome_trace(str(path := me.folder / f"torch-{me.rank}.json"))
    events = json.loads(path.read_text())["traceEvents"]
    assert {"weft:all_reduce", "weft:send", "weft:recv"} <= {event["name"] for event in events}
    own = [event["args"] for event in events if event["name"] == "record_param_comms"]

    _, send, receive, exchange, gather, *last = own
    assert (send["Dst Rank"], receive["Src Rank"]) == ((me.rank + 1) % me.size, (me.rank - 1) % me.size)
    assert exchange["Collective name"] == "all_to_allv"
    assert json.loads(str(exchange["In split size"])) == json.loads(str(exchange["Out split size"])) == splits
    assert (gather["In msg nelems"], gather["Out msg nelems"], gather["dtype"]) == (5, 20, "Half")
    assert (gather["Process Group Name"], gather["Process Group Description"]) == ("0", "default_pg")
    for call in last:
        assert (call["Process Group Description"], call["Group size"]) == ("three of four", 3)
        assert json.loads(str(call["Process Group Ranks"])) == [0, 1, 3]

    everyone = from_all(me, own)
    for index in (0, 3, 4):
        assert len({(calls[index]["Seq"], calls[index]["Comms Id"]) for calls in everyone}) == 1
    assert send["Comms Id"] == everyone[(me.rank + 1) % me.size][2]["Comms Id"]
    assert len({call["Comms Id"] for calls in everyone for call in calls}) == 4 + me.size

    (trace,) = me.folder.glob(f"trace-*-{os.getpid()}.json")
    wefts = {
        (args["comm"], args["seq"], event["name"]): args
        for event in json.loads(trace.read_text())["traceEvents"]
        if "seq" in (args := event.get("args", {}))
    }
    assert wefts["0", gather["Seq"], "AllGather"]["count"] == 5
    assert wefts["0", send["Seq"] % 10**9, "Send"]["type"] == "ncclFloat32"
    for call in last:
        assert wefts[call["Process Group Name"], call["Seq"], "AllReduce"]["count"] == 7
