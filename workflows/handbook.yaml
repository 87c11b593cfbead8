# yaml-language-server: $schema=graph.schema.json
#
# An agent that splits its task, and whose sub-agents may split theirs:
#
#   smythe-temporal run handbook.yaml --input subject="closing an acquisition" --budget 5

goal: A practical handbook on ${subject}.
inputs:
  subject: the first hundred days after an acquisition

nodes:
  - id: handbook
    agent:
      name: Editor
      persona: >-
        You edit handbooks. You delegate each part that would run past two pages, merge the parts
        in order without rewriting them, and write anything shorter yourself.
    delegate: {max_depth: 2, max_children: 4}
    label: |-
      Write the handbook, with these chapters:

      - Chapter on people
      - Chapter on customers and contracts
      - Chapter on systems and accounts
