// Asks each vendor's own package about a request that we signed. Reads the cases on standard input.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Readable } from "node:stream";

const require = createRequire(import.meta.url);
require("node:net").Socket.prototype.connect = () => {
  throw new Error("no package may call its vendor");
};
const passes = async (check) => (await check(), true);
const pathOf = (url) => new URL(url).pathname;

// Each takes the secret, the body, the headers and the URL.
const verifiers = {
  adobe_events: (pem, body, h) => {
    // Its own fetch is kept from running by a cache that already has the key.
    require("@adobe/aio-lib-state").init = async () => ({ get: async () => ({ value: pem }) });
    const utils = require("@adobe/aio-lib-events/src/signatureUtils").exportFunctions;
    const path = pathOf(h["x-adobe-public-key1-path"]), signature = h["x-adobe-digital-signature-1"];
    const given = { digiSignature1: signature, digiSignature2: signature };
    return utils.verifyDigitalSignature({ ...given, publicKeyPath1: path, publicKeyPath2: path }, "id", body);
  },
  cashfree: (XClientSecret, body, h) =>
    require("cashfree-pg").Cashfree.prototype.PGVerifyWebhookSignature.call(
      { XClientSecret }, h["x-webhook-signature"], body, h["x-webhook-timestamp"]),
  contentful: (secret, body, headers, url) =>
    require("@contentful/node-apps-toolkit").verifyRequest(
      secret, { method: "POST", path: pathOf(url) + new URL(url).search, headers, body }, 0),
  ebay: (key, body, h, url, extra) => {
    require("event-notification-nodejs-sdk/lib/client").getPublicKey = async () => ({ key });
    const validator = require("event-notification-nodejs-sdk/lib/validator");
    const answer = validator.generateChallengeResponse("abc", extra.config);
    return answer === extra.answer && validator.validateSignature(JSON.parse(body), h["x-ebay-signature"], {});
  },
  hygraph: (secret, rawPayload, h) =>
    require("@hygraph/utils").verifyWebhookSignature({ secret, rawPayload, signature: h["gcms-signature"] }),
  kontent_ai: (secret, body, h) =>
    require("@kontent-ai/webhook-helper").signatureHelper.isValidSignatureFromString(
      body, secret, h["x-kontent-ai-signature"]),
  liveblocks: (secret, rawBody, headers) =>
    new (require("@liveblocks/node").WebhookHandler)(secret).verifyRequest({ headers, rawBody }),
  mux: (secret, body, h) => {
    const client = new (require("@mux/mux-node").Mux)({ tokenId: "a", tokenSecret: "b" });
    return passes(() => client.webhooks.verifySignature(body, h, secret));
  },
  nango: async (secretKey, body, h) =>
    new (await import("@nangohq/node")).Nango({ secretKey }).verifyIncomingWebhookRequest(body, h),
  notion: (verificationToken, body, h) =>
    require("@notionhq/client").verifyWebhookSignature({ body, verificationToken, signature: h["x-notion-signature"] }),
  qstash: (key, body, h, url) =>
    new (require("@upstash/qstash").Receiver)({ currentSigningKey: key, nextSigningKey: key })
      .verify({ signature: h["upstash-signature"], body, url, clockTolerance: 600 }),
  sanity: async (secret, body, h) => {
    const sanity = await import("@sanity/webhook"), ours = h["sanity-webhook-signature"];
    const theirs = await sanity.encodeSignatureHeader(body, Number(/t=(\d+)/.exec(ours)[1]), secret);
    return theirs === ours.replace(/=+$/, "");
  },
  sns: (pem, body, h, url) => {
    require("node:https").get = (_, then) => {
      then(Object.assign(Readable.from([Buffer.from(pem)]), { statusCode: 200 }));
      return { on() {}, setTimeout() {} };
    };
    const message = JSON.parse(body);
    message.SigningCertURL = message.SigningCertURL.replace("local", Math.random()); // it caches
    const validator = new (require("sns-validator"))();
    return new Promise((done) => validator.validate(message, (error) => done(!error)));
  },
  stream_chat: (secret, body, h) =>
    new (require("stream-chat").StreamChat)("key", secret).verifyWebhook(body, h["x-signature"]),
  truelayer: (publicKeyPem, body, headers, url) =>
    passes(() => require("truelayer-signing").verify(
      { publicKeyPem, signature: headers["tl-signature"], method: "POST", path: pathOf(url), body, headers })),
  webflow: (secret, body, headers) =>
    new (require("webflow-api").WebflowClient)({ accessToken: "a" }).webhooks.verifySignature({ headers, body, secret }),
  wix: async (publicKey, body) => {
    const { AppStrategy } = await import("@wix/sdk/auth/wix-app-oauth");
    const { decoded } = await AppStrategy({ appId: "a", publicKey }).decodeJWT(body);
    return JSON.parse(decoded.data).eventType === "a.b";
  },
  workos: async (secret, body, h) => {
    const { webhooks } = new (await import("@workos-inc/node")).WorkOS("a");
    return webhooks.verifyHeader({ payload: JSON.parse(body), sigHeader: h["workos-signature"], secret, tolerance: 6e5 });
  },
};

const verdicts = [];
for (const { name, secrets, body, headers, url, extra } of JSON.parse(readFileSync(0))) {
  const each = [];
  for (const secret of secrets) {
    try {
      each.push(Boolean(await verifiers[name](secret, body, headers, url, extra)));
    } catch (error) {
      each.push(String(error));
    }
  }
  verdicts.push([name, ...each]);
}
console.log("\n" + JSON.stringify(verdicts));
