# yaml-language-server: $schema=graph.schema.json
#
# Three analysts read a brief, a lead drafts, a red team attacks the draft, and a memo follows.
#
#   smythe-temporal run acquisition.yaml --model offline
#   smythe-temporal run acquisition.yaml --input company=Acme --input brief=@brief.txt --budget 2

goal: Decide whether to acquire ${company}.
constraints:
  - Use only the brief. Where it is silent, say what is missing and do not estimate.
  - Give the figure or the clause behind every finding.

inputs:
  company: Larkspur Cold Chain
  brief: |
    Larkspur Cold Chain is a fictional company, and every fact here is invented.
    It sells temperature sensors and monitoring software to vaccine distributors.
    The asking price is $96 million in cash.
    Revenue grew from $14.2 million to $21.6 million last year, at a gross margin of 61%.
    The company has $4.1 million of cash and burns $0.6 million a month.
    One customer brings 38% of revenue, and may terminate its contract on a change of control.
    The sensor firmware was written by a contractor who never signed an assignment of IP.
    Two patents on the sensor design are granted, and a competitor has challenged one of them.
    The software platform runs on a database version whose support ends next year.
    A regulator sent a warning letter in March about calibration records, and the case is open.
    The buyer already holds 22% of the same market, so an antitrust review is likely.

topology: [fork_join, adversarial, serial]

nodes:
  - id: financial
    agent:
      name: Financial analyst
      persona: You are a buy-side analyst. You separate reported figures from inferred ones.
    label: |
      <input from="brief">
      ${brief}
      </input>

      Assess the finances: revenue growth, margin, cash, burn, customer concentration and price.

  - id: technology
    agent:
      name: Technology analyst
      persona: You lead technical diligence. You ask first who owns the technology.
    label: |
      <input from="brief">
      ${brief}
      </input>

      Assess the technology: ownership of IP, patents, firmware, the software platform and its debt.

  - id: regulatory
    agent:
      name: Regulatory counsel
      persona: You are deal counsel. You rank each exposure by what it could do to closing.
    label: |
      <input from="brief">
      ${brief}
      </input>

      Assess the legal exposure: any regulator, antitrust review, litigation and contract terms
      that a change of control would trigger.

  - id: draft
    depends_on: [financial, technology, regulatory]
    agent:
      name: Deal lead
      persona: You write for an investment committee, plainly, with the conclusion first.
    label: >
      Merge the analyses into a draft report on price, revenue, IP and regulator risk.
      Where the analysts disagree, say so.

  - id: red-team
    depends_on: [draft]
    agent:
      name: Red team
      persona: You are paid to find the reason why this deal will be regretted.
    label: >
      Attack the draft. For each favourable claim, name the evidence that is missing and what
      would have to be true. List the risks that it plays down.

  - id: memo
    depends_on: [draft, red-team]
    agent: Deal lead
    failure_policy: retry
    label: >
      Write the final memo under four headings: Summary, Findings, Risks, Recommendation. Answer
      each objection of the red team or adopt it. Recommend go or no-go, with conditions on price,
      revenue, IP and the regulator.
