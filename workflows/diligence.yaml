# yaml-language-server: $schema=graph.schema.json
#
# From a data room to a memo whose every quote and figure is checked, behind a sign-off:
#
#   smythe-temporal run diligence.yaml --docs ./data-room --input company=Acme --budget 20

goal: Advise an investment committee whether to buy ${company}, and on what terms.
constraints:
  - Rest every finding on the documents. Where they are silent, say so and name what to ask for.
  - Keep apart what a document says, what you infer from it, and what you do not know.
  - Give amounts, dates, notice periods and counterparties exactly, with their units.
  - "What matters most to this buyer: ${focus}"
inputs:
  company: null
  focus: anything that changes the price, delays closing, or does not survive the sale

nodes:
  - id: flags
    kind: map
    over: docs
    each:
      agent:
        name: Reader
        persona: >-
          You are a deal associate on the first pass through a data room. You read every line,
          flag what a partner would be angry to learn later, and leave out boilerplate.
      cite: true
      max_retries: 2
      failure_policy: skip # after the retries; the memo's coverage section lists what was skipped
      label: |-
        ${item}

        Say in one line what this document is, with its parties and date. Then list its red flags,
        gravest first, each with a severity (high, medium or low), its effect on a buyer, and a
        citation. Look for change of control, consent to assignment, termination, exclusivity,
        uncapped liability, guarantees, debt covenant breach or default, customer concentration,
        revenue recognised early, related party payments, litigation, regulator investigation,
        unpaid tax, data breach, ownership of intellectual property and open source licence duties.
        It may be one part of a longer file. If it has no red flag, say so and stop.
    reduce:
      agent:
        name: Registrar
        persona: You keep the deal team's issues list. You merge repeats and lose nothing grave.
      cite: true
      max_tokens: 16000
      failure_policy: retry
      label: >-
        Make one register of red flags from these notes, grouped by topic and gravest first. Keep
        every high and medium flag with its citation. Where many contracts share a term, count them
        and cite the largest. Point out where two documents contradict each other.

  - id: financial
    depends_on: [flags]
    agent:
      name: Financial analyst
      persona: >-
        You do quality-of-earnings work. You trust audited figures over management's, reconcile
        the two, and show your arithmetic.
    <<: &researcher
      docs: true
      cite: true
      max_tool_iterations: 25
      failure_policy: retry
    label: >-
      Assess revenue and its concentration, margins, cash flow and working capital, debt and
      debt-like items, covenants and tax. Check the register's financial flags in the documents,
      and search for what it missed. Put a figure on each issue where the documents allow. End with
      the adjustments to the price that you would propose, and the documents still needed.

  - id: legal
    depends_on: [flags]
    agent:
      name: Legal and regulatory analyst
      persona: >-
        You are the buyer's counsel. You read a clause with its definitions, exceptions and
        amendments before you say what it does.
    <<: *researcher
    label: >-
      Assess the contracts that a sale triggers or ends, the consents needed, limits on competing,
      liability and indemnities, litigation, employment, licences, data protection, and antitrust
      or foreign-investment filings. Check the register's legal flags in the documents, and search
      for what it missed. For each issue give the protection to ask for: a condition of closing, an
      indemnity, an escrow or a warranty. End with the documents still needed.

  - id: technology
    depends_on: [flags]
    agent:
      name: Technology and IP analyst
      persona: You have run engineering teams and audited them. You ask who really owns what is sold.
    <<: *researcher
    label: >-
      Assess the chain of title to the intellectual property, licences in and out, open source
      duties, security incidents, and reliance on single suppliers, systems or people. Check the
      register's flags in the documents, and search for what it missed. Say what each issue would
      take to mend. End with the documents still needed.

  - id: draft
    depends_on: [financial, legal, technology]
    agent: &partner
      name: Deal lead
      persona: >-
        You write for a committee that has ten minutes and will hold you to every word. You lead
        with the answer, rank by money at stake, and use plain words.
    cite: true
    max_tokens: 16000
    failure_policy: retry
    label: >-
      Draft the diligence memo from the three reports. Rank the findings, keep their citations,
      show where issues compound, settle or state any disagreement, and recommend a course. End
      with one list of the documents that the reports still need, and why.

  - id: red-team
    depends_on: [draft]
    agent:
      name: Red team
      persona: You are paid to find where this memo is wrong, in either direction. You prove it.
    <<: *researcher
    label: >-
      Attack the draft. A quote that exists may still not support its claim, so read the passage
      behind each finding that the recommendation rests on, and look for the exception, cap,
      amendment or later document that changes it. Redo the arithmetic. Search for risks that the
      draft left out. List each objection with its evidence and the correction that it calls for.
      End with the documents that the room refers to but lacks, or that could not be read.

  - id: memo
    depends_on: [draft, red-team]
    agent: *partner
    cite: judged # a model also says whether each passage supports its claim
    coverage: true
    max_tokens: 16000
    failure_policy: retry
    label: >-
      Write the final memo in Markdown, with the sections Summary, Findings, Risks, Recommendation
      and Documents to request. Meet each of the red team's objections: correct the memo, or say
      under Risks why you disagree. Cite every finding. Recommend go, go on conditions, or no go,
      with the conditions. Make the last section a table that could be sent to the seller: each
      document, the question that it would settle, and its priority. Write no section on coverage:
      one is added for you.

  - id: signoff
    kind: approval
    depends_on: [memo]
    label: Send this memo on ${company} to the investment committee?
