"""One brief, several images, and a director who looks at them. The product is fictional.

With no key: SMYTHE_MODEL=offline python launch_assets.py
To draw for real, also pass a model that can: python launch_assets.py gemini-3.1-flash-image
"""

import sys
from mimetypes import guess_extension
from pathlib import Path

from smythe_temporal import DeterministicArchitect, ExecutionGraph, Node, Swarm, Task, Topology

ASSETS = {
    "hero": "A wide picture of the charger on a sunlit trail.",
    "social": "A square flat-lay of the charger among a hiker's things.",
    "email": "A low banner with room for a headline.",
}


class Campaign(DeterministicArchitect):
    def __init__(self, image_model: str | None) -> None:
        self.image_model = image_model

    def plan(self, task: Task) -> ExecutionGraph:
        brief = Node(id="brief", label="Write the visual brief: palette, light, type and mood.")
        images = [
            Node(id=id, label=label, depends_on=["brief"], output="image", model=self.image_model)
            for id, label in ASSETS.items()
        ]
        director = Node(
            id="director",
            label="Hold each image against the brief, and say which must be drawn again.",
            depends_on=["brief", *ASSETS],
        )
        return ExecutionGraph(
            topology=[Topology.BROADCAST_REDUCE], nodes=[brief, *images, director]
        )


swarm = Swarm(architect=Campaign(next(iter(sys.argv[1:]), None)), max_budget_usd=1.50)
plan = swarm.plan(
    Task(goal="Launch art for a solar phone charger.", constraints=["Amber and black."])
)
print(plan)
result = swarm.execute(plan)
print(f"\n{result.output}\n")
for id, [image, *_] in result.images.items():
    path = Path(f"{id}{guess_extension(image.media_type)}")
    path.write_bytes(image.data)
    print(f"Wrote {path}")
