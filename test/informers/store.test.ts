import test from 'ava';
import { getObjectKey, Store } from '../../src/informers/store.ts';

const buildObject = (name, ...refs) => ({ metadata: { namespace: 'ns', name }, refs });

test('a key is namespace/name, or the name of a cluster-scoped object', (t) => {
  const store = new Store();
  const global = { metadata: { name: 'a' } };
  store.set(global);
  store.set(buildObject('a'));
  t.deepEqual(store.list().map(getObjectKey), ['a', 'ns/a']);
  t.is(store.get(undefined, 'a'), global);
});

test('an index covers objects already stored and follows updates and deletes', (t) => {
  const store = new Store();
  const find = (value) => store.listByIndex('refs', value).map(getObjectKey);
  store.set(buildObject('a', 'x', 'x', 'y'));
  store.addIndex('refs', ({ refs }) => refs);
  store.set(buildObject('b', 'x'));
  t.deepEqual([find('x'), find('y')], [['ns/a', 'ns/b'], ['ns/a']]);
  store.set(buildObject('a', 'z'));
  store.delete('ns/b');
  store.delete('ns/unknown');
  t.deepEqual([find('x'), find('y'), find('z'), store.keys().length], [[], [], ['ns/a'], 1]);
});

test('an unknown or repeated index name is an error', (t) => {
  const store = new Store();
  store.addIndex('refs', () => []);
  t.throws(() => store.addIndex('refs', () => []), { message: /already has an index named refs/ });
  t.throws(() => store.listByIndex('typo', 'x'), { message: /no index named typo/ });
});
