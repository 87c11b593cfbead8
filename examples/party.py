"""Plan a goal, read the plan, run it. With no key: SMYTHE_MODEL=offline python party.py"""

from smythe_temporal import Swarm, Task

swarm = Swarm(max_budget_usd=0.50)
task = Task(
    goal="Organise Friday's birthday party for twenty: a cake, a venue and the invitations.",
    constraints=["Spend less than $500.", "Stay within 15 miles of Oakland."],
)

plan = swarm.plan(task)
print(plan)
result = swarm.execute(plan)
print(f"\n{result.output}\n\nCost, planning included: ${result.total_cost_usd:.2f}")
