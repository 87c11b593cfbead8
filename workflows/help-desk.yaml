# yaml-language-server: $schema=graph.schema.json
#
# Agents that hand one conversation to each other:
#
#   smythe-temporal run help-desk.yaml --input question="Why was I charged twice?"

inputs:
  question: I was charged twice in March. Since then the export button does nothing.

nodes:
  - id: desk
    kind: handoff
    label: |-
      A customer writes:

      ${question}

      Find out what happened, and reply to the customer.
    agents:
      - name: triage
        persona: You sort requests. Hand each problem to its specialist, then hand over to the writer.
      - name: billing
        capabilities: [charges, refunds]
        persona: You work out billing problems, then hand back to triage with what you found.
      - name: support
        capabilities: [product faults]
        persona: You diagnose product faults, then hand over with what you found.
      - name: writer
        capabilities: [the final reply]
        persona: You write the reply to the customer, short and kind, from the conversation so far.
    edges:
      - triage -> billing
      - triage -> support
      - triage -> writer
      - billing -> triage
      - support -> triage
      - support -> writer
    max_turns: 10
