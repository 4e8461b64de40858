import test from 'ava';
import * as fc from 'fast-check';
import { decodeLines, MAX_LINE_BYTES } from '../../src/clientset/watch.ts';
import { generateChunks } from '../helpers/responses.ts';

test('lines come out whole wherever chunks split lines and characters', async (t) => {
  const line = fc.string({ unit: 'binary' }).map((text) => text.replaceAll('\n', ''));
  const property = fc.property(
    fc.array(line),
    fc.array(fc.nat(9), { size: 'large' }),
    async (lines, sizes) => {
      const bytes = Buffer.from(lines.map((text) => `${text}\n`).join(''));
      let offset = 0;
      const chunks = [...sizes, Infinity].map((size) => bytes.subarray(offset, (offset += size)));
      t.deepEqual(await Array.fromAsync(decodeLines(generateChunks(...chunks))), lines);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 200 });
});

test('an unterminated last line is an error, after the lines before it', async (t) => {
  const lines = decodeLines(generateChunks('{}\n{}'));
  t.is((await lines.next()).value, '{}');
  await t.throwsAsync(lines.next(), { message: /ended in the middle of a line/ });
});

test('the limit counts the bytes of each line, not of the stream', async (t) => {
  t.deepEqual(await Array.fromAsync(decodeLines(generateChunks('éé\nab', 'cd\n'), 4)), ['éé', 'abcd']);
  await t.throwsAsync(Array.fromAsync(decodeLines(generateChunks('ééa\n'), 4)), {
    message: /limit of 4 bytes/,
  });
});

test('an endless line is refused at the limit, and its source is released', async (t) => {
  const chunk = Buffer.alloc(2 ** 20, 'x');
  let sent = 0;
  let released = false;
  async function* generateEndlessChunks() {
    try {
      while ((sent += chunk.length)) yield chunk;
    } finally {
      released = true;
    }
  }
  await t.throwsAsync(Array.fromAsync(decodeLines(generateEndlessChunks())), {
    message: /longer than the limit/,
  });
  t.is(sent, MAX_LINE_BYTES + chunk.length);
  t.true(released);
});
