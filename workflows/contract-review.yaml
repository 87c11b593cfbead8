# yaml-language-server: $schema=graph.schema.json
#
# One row for each contract with its amendments, and a checked quote in each cell:
#
#   smythe-temporal run contract-review.yaml --docs ./contracts --id review --budget 10
#   smythe-temporal report review -o review.xlsx

goal: Tabulate the terms of each contract that matter to a buyer of one of its parties.

nodes:
  - id: papers
    kind: map
    over: docs
    first_chars: 4000
    each:
      max_retries: 2
      failure_policy: skip
      label: |-
        ${item}

        This is the start of a document. Say what it is, in as few words as you can.
      output_schema:
        type: object
        required: [title, parties, dated, amends]
        properties:
          title: {type: string}
          parties: {type: string}
          dated: {type: string}
          amends:
            type: string
            description: The title and date of any agreement that it amends, extends, restates or ends.

  - id: families
    depends_on: [papers]
    max_retries: 2
    failure_policy: retry
    label: >-
      List each agreement that other documents here amend, extend, restate or end. Give its file
      first, then theirs, oldest first, each named exactly as its item is. Go by the parties,
      titles and dates. Leave out every agreement that stands alone.
    output_schema:
      type: object
      required: [groups]
      properties:
        groups:
          type: array
          default: []
          items: {type: array, items: {type: string}}

  - id: contracts
    kind: map
    over: docs
    group_by: families # a file that is in no group is a row of its own
    each:
      agent:
        name: Contract reviewer
        persona: >-
          You abstract contracts for a deal team. You say in one sentence what a clause does and
          which party it binds, with its exceptions, and never guess at one that is not there.
      max_retries: 2
      failure_policy: skip # after the retries; its row then says why
    columns:
      change_of_control:
        ask: What notice, consent or right to terminate follows a merger, sale or change of control?
      assignment:
        ask: May a party assign or transfer the agreement without consent?
      exclusivity:
        ask: Is there any exclusive right, or duty to buy from or supply only the other party?
      liability_cap:
        ask: What amount may liability or damages not exceed, and what is uncapped?
      governing_law:
        ask: By the laws of which state or country is the agreement governed?
