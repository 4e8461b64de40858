import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { FakeClock } from '../../../sandbox/fake-clock.ts';
import { API_KINDS } from '../../../src/kinds/registry.ts';
import { WebhookServer } from '../../../src/server/webhook/server.ts';
import { createAuthority } from '../../helpers/certs.ts';
import { createCapturedLog } from '../../helpers/log.ts';
import { createTempDirectory } from '../../helpers/temp-directory.ts';

export const authority = createAuthority();

/** A running webhook on loopback, whose certificate is named "first". */
export async function startWebhook(t) {
  const certDir = createTempDirectory(t);
  const install = async ({ cert, key }) => {
    await writeFile(join(certDir, 'tls.crt'), cert);
    await writeFile(join(certDir, 'tls.key'), key);
  };
  await install(authority.issue('first'));
  const clock = new FakeClock();
  const { log, lines } = createCapturedLog();
  const server = new WebhookServer({
    kinds: API_KINDS,
    address: { host: '127.0.0.1', port: 0 },
    certDir,
    clock,
    log,
  });
  const url = `https://${await server.listen()}`;
  const controller = new AbortController();
  const running = server.run(controller.signal);
  const stop = () => (controller.abort(), running);
  t.teardown(stop);
  return { server, url, clock, lines, install, stop };
}
