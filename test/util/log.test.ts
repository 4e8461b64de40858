import test from 'ava';
import * as fc from 'fast-check';
import { createLogger } from '../../src/util/log.ts';
import { escapeControlCharacters, getErrorMessage, truncate } from '../../src/util/text.ts';

function captureLines(format, write, level = 'info') {
  const lines = [];
  write(createLogger({ level, format, clock: { now: () => 0 }, write: (line) => lines.push(line) }));
  return lines;
}

test('a text line quotes what could pass for another field, and leaves out undefined', (t) => {
  const fields = { object: 'ns/a', error: 'x" admin=true', empty: '', count: 0, absent: undefined };
  t.deepEqual(
    captureLines('text', (log) => log.warn('Failed', fields)),
    ['1970-01-01T00:00:00.000Z WARN  Failed object=ns/a error="x\\" admin=true" empty="" count=0'],
  );
});

test('lines below the level are dropped', (t) => {
  const write = (log) => ['debug', 'info', 'warn', 'error'].forEach((level) => log[level]('m'));
  t.deepEqual(
    captureLines('json', write, 'warn').map((line) => JSON.parse(line).level),
    ['warn', 'error'],
  );
  t.deepEqual(captureLines('json', write, 'silent'), []);
});

test('no text breaks a line or drives a terminal, and JSON lines give it back unchanged', async (t) => {
  const special = [...'\n\r\0\x1b\x7f\x85\x9b\u2028\u2029\u202e\u2066\u200e\u200f\u061c'];
  const text = fc.string({ unit: fc.constantFrom(...special, '\\', '"', 'u', 'é', '😀', '%s') });
  const safe = fc.property(text, text, (msg, value) => {
    const [plain, json] = ['text', 'json'].map(
      (format) => captureLines(format, (log) => log.info(msg, { value }))[0],
    );
    t.deepEqual(
      special.filter((character) => (plain + json).includes(character)),
      [],
    );
    t.like(JSON.parse(json), { msg, value });
  });
  await fc.assert(safe, { seed: 1 });
});

test('escapeControlCharacters escapes control characters and keeps the rest', (t) => {
  t.is(escapeControlCharacters('é\n\x1b[2J😀'), 'é\\u000a\\u001b[2J😀');
});

test('truncate keeps to its length without splitting a character', (t) => {
  t.deepEqual([truncate('abcd', 4), truncate('abcde', 4), truncate('ab😀de', 4)], ['abcd', 'abc…', 'ab…']);
});

test('getErrorMessage handles an AggregateError and values that are not errors', (t) => {
  t.is(
    getErrorMessage(new AggregateError([new Error('v6 refused'), 'v4 refused'])),
    'v6 refused; v4 refused',
  );
});
