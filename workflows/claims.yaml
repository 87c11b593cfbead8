# yaml-language-server: $schema=graph.schema.json
#
# A fictional insurer settles a claim. A person is asked only for a missing policy number and for a
# large payment, a theft waits for its police report, and your own code checks the letter and pays.
# `smythe-temporal init claims` copies this file and the activities/ folder.
#
#   smythe-temporal run claims.yaml --app activities.app:swarm --id claim
#   smythe-temporal send claim police '{"case": "K-4711"}'

goal: Settle this insurance claim fairly, and say only what the claim and its file support.
inputs:
  claim: >-
    (Fictional.) My bicycle was stolen from outside the library on 3 March. It cost $700.
    I have told the police.
  limit: 5000
nodes:
  - id: classify
    label: "Classify this claim. Give its policy number only if it states one.\n\n${claim}"
    output_schema:
      type: object
      required: [kind, amount, policy]
      properties:
        kind: {enum: [theft, damage]}
        amount: {type: number, minimum: 1, description: US dollars}
        policy: {type: [string, "null"]}

  - id: policy
    kind: question
    label: The claim names no policy. Which one is it under?
    depends_on: [classify]
    when: classify.policy == null
    output_schema: {type: string, minLength: 1}

  # A theft needs a police report. After three days the claimant is reminded.
  - id: report
    kind: wait
    event: police
    label: A theft needs the police's case number.
    depends_on: [classify]
    when: classify.kind == "theft"
    timeout_s: 259200
    on_timeout: continue
    output_schema: &report
      type: object
      required: [case]
      properties: {case: {type: string}}
  - id: reminder
    label: Remind the claimant, in two sentences, to send the police report.
    depends_on: [report]
    when: report == null
  - id: late-report
    kind: wait
    event: police
    label: The claimant has been reminded of the police report.
    depends_on: [reminder]
    timeout_s: 1209600
    output_schema: *report

  - id: letter
    label: >-
      Tell the claimant that the ${classify.kind} claim is settled at ${classify.amount} US dollars.
      Give the policy number and any police case number, and state no other amount.
    depends_on: [classify, policy, report, late-report]
  - id: check
    kind: activity
    activity: check_letter
    args: {letter: "${letter}", amount: "${classify.amount}"}
    depends_on: [classify]
    reviews: letter
    read_only: true

  - id: signoff
    kind: approval
    label: Pay ${classify.amount} US dollars, and send this letter?
    depends_on: [classify, check]
    when: classify.amount > limit
  - id: pay
    kind: activity
    activity: pay_claim
    args: {amount: "${classify.amount}", stated: "${classify.policy}", supplied: "${policy}"}
    depends_on: [classify, policy, signoff]
