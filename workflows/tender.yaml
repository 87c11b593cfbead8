# yaml-language-server: $schema=graph.schema.json
#
# Three agents bid to explain a clause, and a judge grades the winner. Reputation outlives the run,
# so each agent gets a try, and from then on the work goes to those that did it well.
#
#   smythe-temporal run tender --model offline
#   smythe-temporal run tender --input clause=@clause.txt --budget 1

goal: Tell a buyer what a contract clause would mean for the deal.

inputs:
  clause: >
    (Fictional.) Supplier may terminate this Agreement on thirty days' notice if Customer undergoes
    a change of control. On such termination all unpaid fees for the rest of the term fall due.

# Give each agent a `model` of its own, and the market weighs their prices too.
agents:
  - name: Counsel
    persona: You are deal counsel. You quote the operative words, then say what they allow.
  - name: Negotiator
    persona: You negotiate acquisitions. You say who gains leverage, and what to ask for.
  - name: Controller
    persona: You are a financial controller. You say what would have to be paid, and when.

nodes:
  - id: explain
    kind: auction
    label: |
      Explain this clause in five sentences at most, and name the main risk to the buyer.

      ${clause}
    agents: [Counsel, Negotiator, Controller]
    category: clauses
    max_tokens: 2000
    market:
      budget_per_task: 0.25 # dollars, for the winner and any runner-up together
    judge:
      name: Partner
      persona: You are an exacting partner. A claim that the clause does not support is an error.
