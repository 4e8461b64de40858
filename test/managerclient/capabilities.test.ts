import test from 'ava';
import { getCapabilities, isReleaseBefore } from '../../src/model/capabilities.ts';

test('a capability begins with its release, and versions compare numerically', (t) => {
  t.like(getCapabilities('3.9.0'), { startsMissedRuns: true, commaSeparatedLists: false });
  t.like(getCapabilities('3.9.1-0.20260301.abc'), {
    commaSeparatedLists: true,
    keepsDisabledRetention: false,
  });
  t.like(getCapabilities('v3.11'), { commaSeparatedLists: true, keepsDisabledRetention: true });
  t.true(isReleaseBefore('3.9.1', '3.11.0'));
  t.false(isReleaseBefore('3.11.0', '3.11.0'));
});

test('a development build has no capability to rely on, but is never too old', (t) => {
  t.deepEqual(new Set(Object.values(getCapabilities('Snapshot'))), new Set([false]));
  t.false(isReleaseBefore('Snapshot', '3.11.0'));
});
