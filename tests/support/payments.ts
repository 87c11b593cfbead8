// A company's own worker, which knows nothing of smythe-temporal. Arguments: address and queue.
import { appendFileSync } from "node:fs";
import { ApplicationFailure, activityInfo } from "@temporalio/activity";
import { NativeConnection, Worker } from "@temporalio/worker";

type Claim = { payee: string; amount: number };

const activities = {
  async pay(claim: Claim, fee: number) {
    const [key] = activityInfo().activityId.split(".");
    appendFileSync("payments.jsonl", JSON.stringify({ ...claim, fee, key }) + "\n");
    return { reference: `PAY-${claim.payee}`, total: claim.amount + fee };
  },
  async acknowledge(): Promise<void> {},
  async refuse() {
    throw ApplicationFailure.nonRetryable("The account is closed.", "AccountClosed");
  },
};

async function main([address, taskQueue]: string[]) {
  const connection = await NativeConnection.connect({ address });
  await (await Worker.create({ connection, taskQueue, activities })).run();
}

main(process.argv.slice(2));
