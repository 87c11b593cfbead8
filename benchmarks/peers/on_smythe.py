import job
from smythe import FileCheckpointStore, Swarm
from smythe.loader import load_graph
from smythe.provider import AnthropicProvider

graph, registry = load_graph(job.FILE)
store = FileCheckpointStore("checkpoints")
swarm = Swarm(
    model=job.MODEL,
    provider=AnthropicProvider(),
    registry=registry,
    parallel=True,
    max_concurrency=job.CONCURRENCY,
    checkpoint_store=store,
)
if begun := store.list_ids():
    swarm.resume(begun[0])
else:
    swarm.execute(graph)
