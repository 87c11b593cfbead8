# yaml-language-server: $schema=graph.schema.json
#
# One row for each contract, and a checked quote in each cell:
#
#   smythe-temporal run contract-review.yaml --docs ./contracts --id review --budget 10
#   smythe-temporal report review -o review.xlsx

goal: Tabulate the terms of each contract that matter to a buyer of one of its parties.

nodes:
  - id: contracts
    kind: map
    over: docs
    each:
      agent:
        name: Contract reviewer
        persona: >-
          You abstract contracts for a deal team. You report what a clause does, with its
          exceptions, and never guess at one that is not there.
      cite: true
      max_retries: 2
      failure_policy: skip # after the retries; its row then says why
      label: |-
        ${item}

        For each term, say in one sentence what this text provides and which party it binds, then
        cite the operative words. This may be one part of a longer contract, so where it is silent
        on a term, give an empty string. Do not write that the term is absent.
      output_schema:
        type: object
        required: [change_of_control, assignment, exclusivity, liability_cap, governing_law]
        properties:
          change_of_control:
            type: string
            description: Notice, consent or a right to terminate on a merger, sale or change of control.
          assignment:
            type: string
            description: Whether a party may assign or transfer the agreement without consent.
          exclusivity:
            type: string
            description: Any exclusive right, or duty to buy from or supply only the other party.
          liability_cap:
            type: string
            description: The amount that liability or damages may not exceed, and what is uncapped.
          governing_law:
            type: string
            description: The state or country by whose laws the agreement is governed.
