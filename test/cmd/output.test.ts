import { Writable } from 'node:stream';
import test from 'ava';
import * as fc from 'fast-check';
import { parse } from 'yaml';
import { printJson, printLine, printTable, printYaml } from '../../src/cmd/output.ts';
import { createStreamOutput } from '../../src/cmd/streams.ts';
import { createCapturedOutput } from './io.ts';

test('a table stays aligned when cells are coloured or escaped', (t) => {
  const out = createCapturedOutput(true);
  printTable(
    out,
    ['NAME', 'STATE'],
    [
      [{ text: 'a', style: 'red' }, 'ok'],
      ['b\n', ''],
    ],
  );
  t.is(out.text, 'NAME      STATE\n\x1b[31ma\x1b[39m         ok\nb\\u000a\n');
});

test('a line cannot drive the terminal, and has no colour unless allowed', (t) => {
  const out = createCapturedOutput();
  printLine(out, { text: '\x1b[2J', style: 'red' });
  t.is(out.text, '\\u001b[2J\n');
});

test('JSON and YAML are printable, and read back unchanged', async (t) => {
  const unit = fc.constantFrom(
    '\x1b',
    '\x9b',
    '\u202e',
    '\u2028',
    '\n',
    '\r',
    '\t',
    ' ',
    '\\',
    '"',
    'no',
    '010',
    ':',
    '#',
    'é',
  );
  const text = fc.string({ unit });
  const roundTrips = fc.property(fc.dictionary(text, text, { noNullPrototype: true }), (value) => {
    for (const [print, read] of [
      [printJson, JSON.parse],
      [printYaml, (yaml) => parse(yaml, { version: '1.1' })],
    ]) {
      const out = createCapturedOutput();
      print(out, value);
      t.notRegex(out.text.replaceAll('\n', ''), /[\p{Cc}\u202e\u2028]/u);
      t.deepEqual(read(out.text), value);
    }
  });
  await fc.assert(roundTrips, { seed: 1, numRuns: 200 });
});

test('colour needs a terminal and no NO_COLOR', (t) => {
  const usesColour = (isTTY, env) => createStreamOutput(Object.assign(new Writable(), { isTTY }), env).colour;
  t.deepEqual(
    [usesColour(true, {}), usesColour(false, {}), usesColour(true, { NO_COLOR: '1' })],
    [true, false, false],
  );
});

test('a reader that leaves is no failure, but a full disk is', async (t) => {
  const flushWithError = (code) => {
    const write = (_chunk, _encoding, done) => done(Object.assign(new Error(code), { code }));
    const out = createStreamOutput(new Writable({ write }), {});
    out.write('a');
    out.write('b');
    return out.flush();
  };
  t.is(await flushWithError('EPIPE'), undefined);
  t.is((await flushWithError('ENOSPC')).code, 'ENOSPC');
});
