import { once } from 'node:events';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import test from 'ava';
import { FakeClock } from '../../../sandbox/fake-clock.ts';
import { waitUntil } from '../../../sandbox/wait.ts';
import { API_KINDS } from '../../../src/kinds/registry.ts';
import { MAX_BODY_BYTES, RELOAD_INTERVAL, WebhookServer } from '../../../src/server/webhook/server.ts';
import { createCapturedLog } from '../../helpers/log.ts';
import { buildTask } from '../../world/builders.ts';
import { authority, startWebhook } from './start.ts';

async function call(url, body, { unfinished, ...options } = {}) {
  const outgoing = request(url, { method: 'POST', ca: authority.cert, agent: false, ...options });
  if (unfinished) outgoing.write(body);
  else outgoing.end(body);
  const [response] = await once(outgoing, 'response');
  outgoing.on('error', () => undefined);
  const name = response.socket.getPeerCertificate().subject.CN;
  return { status: response.statusCode, headers: response.headers, name, body: await text(response) };
}

test('it answers a review under its UID, and is started only while it listens', async (t) => {
  const { server, url, stop } = await startWebhook(t);
  const { body } = await call(
    `${url}/validate?timeout=5s`,
    JSON.stringify({ request: { uid: 'u', object: buildTask() } }),
  );
  t.like(JSON.parse(body), { kind: 'AdmissionReview', response: { uid: 'u', allowed: false } });
  t.true(server.started);
  await stop();
  t.false(server.started);
});

test('an idle connection outlasts the 90 s after which the API server drops it', async (t) => {
  const { url } = await startWebhook(t);
  const review = JSON.stringify({ request: { uid: 'u' } });
  const { headers } = await call(`${url}/validate`, review, { headers: { connection: 'keep-alive' } });
  t.true(Number(/timeout=(\d+)/.exec(headers['keep-alive'])[1]) > 90);
});

test('what is not a review is refused', async (t) => {
  const { url } = await startWebhook(t);
  t.is((await call(`${url}/other`, '')).status, 404);
  t.is((await call(`${url}/validate`, '', { method: 'GET' })).status, 405);
  for (const body of ['', '{', 'null', '{"request":{}}'])
    t.is((await call(`${url}/validate`, body)).status, 400);
});

test('a body above the limit is refused before it ends', async (t) => {
  const { url } = await startWebhook(t);
  const rejection = { status: 413, body: 'the body is larger than 8 MiB\n' };
  const headers = { 'content-length': MAX_BODY_BYTES + 1 };
  t.like(await call(`${url}/validate`, '{', { unfinished: true, headers }), rejection);
  t.like(await call(`${url}/validate`, Buffer.alloc(MAX_BODY_BYTES + 1), { unfinished: true }), rejection);
});

test('a rotated certificate is served, and a half-rotated one is not', async (t) => {
  const { url, clock, lines, install } = await startWebhook(t);
  const [second, third] = [authority.issue('second'), authority.issue('third')];
  const rotate = async (pair) => {
    await install(pair);
    await clock.advance(RELOAD_INTERVAL);
    await waitUntil(() => clock.pendingTimers > 0);
    return (await call(url, '')).name;
  };
  t.is(await rotate({ cert: second.cert, key: third.key }), 'first');
  t.is(await rotate({ cert: second.cert, key: third.key }), 'first');
  t.is(lines.filter((line) => line.includes('Keeping the previous')).length, 1);
  t.is(await rotate({ cert: '', key: '' }), 'first');
  t.is(await rotate(second), 'second');
});

test('it does not start without a certificate, and says where it looked', async (t) => {
  const address = { host: '127.0.0.1', port: 0 };
  const server = new WebhookServer({
    kinds: API_KINDS,
    address,
    certDir: '/nonexistent',
    clock: new FakeClock(),
    ...createCapturedLog(),
  });
  await t.throwsAsync(server.listen(), { message: /cannot read \/nonexistent\/tls\.crt/ });
  t.false(server.started);
});
