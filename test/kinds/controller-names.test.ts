import test from 'ava';
import { SOURCE_KIND_NAMES } from '../../src/kinds/controller-names.ts';
import { SOURCE_KINDS } from '../../src/kinds/registry.ts';

test('--controllers has a name for each source kind, in the order of the list', (t) => {
  t.deepEqual(SOURCE_KIND_NAMES, Object.keys(SOURCE_KINDS));
});
