import test from 'ava';
import { waitUntil } from '../../sandbox/wait.ts';

test('waitUntil resolves to the first truthy result', async (t) => {
  const results = [undefined, false, 'first', 'second'];
  t.is(await waitUntil(async () => results.shift()), 'first');
});

test('a timeout error has the description and the diagnostics', async (t) => {
  const options = { timeout: 1, getDiagnostics: () => 'log tail' };
  await t.throwsAsync(
    waitUntil(() => false, 'a port to open', options),
    { message: /a port to open\nlog tail$/ },
  );
});
