import test from 'ava';
import * as fc from 'fast-check';
import { matchesSelector, parseSelector } from '../../src/util/kube-syntax.ts';

const key = fc.constantFrom('a', 'in', 'notin', 'constructor', 'example.com/b_c');
const value = fc.constantFrom('', 'x', 'in', '7', '12', 'A.b-c');
const whitespace = fc.constantFrom('', ' ', '\t ');

/** The text of a requirement, beside what it means for its label's value. */
const requirement = fc
  .tuple(key, fc.array(value, { minLength: 1, maxLength: 3 }), whitespace, fc.nat(8))
  .map(([k, values, _, form]) => {
    const [firstValue] = values;
    const [text, predicate] = [
      [k, (v) => v !== undefined],
      [`!${_}${k}`, (v) => v === undefined],
      [`${k}${_}=${_}${firstValue}`, (v) => v === firstValue],
      [`${k}${_}==${firstValue}`, (v) => v === firstValue],
      [`${k}${_}!=${_}${firstValue}`, (v) => v !== firstValue],
      [`${k} in${_}(${values.join(`,${_}`)})`, (v) => values.includes(v)],
      [`${k} notin (${_}${values.join()}${_})`, (v) => !values.includes(v)],
      [`${k}${_}>${_}7`, (v) => v === '12'],
      [`${k}<12`, (v) => v === '7'],
    ][form];
    return { text: _ + text + _, predicate: (labels) => predicate(new Map(labels).get(k)) };
  });

test('a selector matches exactly when each of its requirements is satisfied', async (t) => {
  const agrees = fc.property(
    fc.array(requirement, { maxLength: 3 }),
    fc.array(fc.tuple(key, value)),
    (terms, labels) => {
      const selector = parseSelector(terms.map(({ text }) => text).join()).value;
      return (
        matchesSelector(selector, Object.fromEntries(labels)) ===
        terms.every(({ predicate }) => predicate(labels))
      );
    },
  );
  await fc.assert(agrees, { seed: 1, numRuns: 2000 });
  t.pass();
});

test('any text gives a selector or a reason, and no word of an accepted one is dropped', async (t) => {
  const text = fc.string({ unit: fc.constantFrom('q', 'q', ' in ', ...'!=(),<> /1\n') });
  const total = fc.property(text, (text) => {
    const result = parseSelector(text);
    if (!result.ok) return result.error.length > 0;
    const kept = result.value.flatMap(({ key, values = [] }) => [key, ...values]).join();
    return kept.split('q').length === text.split('q').length;
  });
  await fc.assert(total, { seed: 1, numRuns: 5000 });
  t.pass();
});

test('malformed selectors are refused', (t) => {
  const long = 'a'.repeat(64);
  const bad = [
    'a,',
    ',a',
    '=b',
    'a b',
    '!a=b',
    'a=b c',
    'a in b',
    'a in (b',
    'a in (b))',
    'a=(b,c)',
    'a>x',
    'a>',
    'a>-1',
  ];
  for (const text of [...bad, 'a/b/c', '/a', 'A/b', '-a', long, `a=${long}`, 'a>9223372036854775808']) {
    t.false(parseSelector(text).ok, text);
  }
});
