// A certified OpenID provider with its development sign-in form. Its people are fictional.
import Provider from "oidc-provider";

const [issuer, port, redirect] = process.argv.slice(2);
const people = {
  ann: { email: "ann@acme.example", email_verified: true, groups: ["deal-team"], firm: "acme" },
  bo: { email: "bo@rival.example", email_verified: true, groups: ["deal-team"], firm: "rival" },
  cy: { email: "cy@acme.example", email_verified: true, groups: ["canteen"], firm: "acme" },
};
const provider = new Provider(issuer, {
  clients: [{ client_id: "deals", client_secret: "secret", redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"], profile: ["groups", "firm"] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
});
provider.proxy = true;
provider.use(async (context, next) => {
  await next();
  // Its pages would fetch a font from elsewhere.
  if (typeof context.body === "string") context.body = context.body.replace(/@import[^;]*;/g, "");
});
provider.listen(Number(port), "127.0.0.1");
