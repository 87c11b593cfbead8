"""A model fills in templates, one of which brings a red team. The company is fictional.

With no key: SMYTHE_MODEL=offline python acquisition.py
"""

from smythe_temporal import ConstrainedArchitect, Swarm, Task

swarm = Swarm(architect=ConstrainedArchitect(), max_budget_usd=2)
task = Task(
    goal="Should we buy Larkspur Cold Chain? Weigh its accounts, patents and regulators in a memo.",
    constraints=["A red team must pass the memo.", "End with go or no go."],
)

result = swarm.execute(task)
print(f"{result.graph}\n\n{result.output}\n")
for span in result.trace:
    if span.kind == "node":
        print(f"{span.node:14} {span.output_tokens:6} tokens  ${span.cost_usd:.4f}")
