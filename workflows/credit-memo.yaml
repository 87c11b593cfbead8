# yaml-language-server: $schema=graph.schema.json
#
# Your own code computes ratios, a model writes the memo, a person signs, and your code files it.
# `smythe-temporal init credit-memo` copies this file and the activities/ folder.
#
#   smythe-temporal run credit-memo.yaml --app activities.app:swarm --model offline
#   smythe-temporal run credit-memo.yaml --app activities.app:swarm --input accounts=@accounts.csv

goal: Write a credit memo on ${company}.

inputs:
  company: Larkspur Cold Chain (fictional)
  accounts: |
    year,revenue,cost_of_sales,operating_profit,current_assets,current_liabilities,debt,equity
    2024,14200,5960,-3100,9800,4100,2000,11500
    2025,21600,8420,-5400,8300,6900,6500,6400

nodes:
  - id: ratios
    kind: activity
    activity: compute_ratios
    args: ["${accounts}"]
    read_only: true

  - id: memo
    depends_on: [ratios]
    agent:
      name: Credit analyst
      persona: You write one-page credit memos. You use the ratios given and compute no others.
    label: Write the memo. Cover growth, margin, liquidity and debt, and recommend a limit.

  - id: signoff
    kind: approval
    depends_on: [memo]
    label: File this memo?
    timeout_s: 604800 # a week

  - id: file
    kind: activity
    depends_on: [signoff]
    activity: file_memo
    args: {company: "${company}", text: "${signoff}"}
    idempotent: true
