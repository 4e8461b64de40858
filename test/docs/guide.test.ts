import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { matchesOutput, parseSteps, runGuide, openBash } from './guide.ts';

async function runBlocks(t, ...blocks) {
  const directory = createTempDirectory(t);
  const page = join(directory, 'page.md');
  await writeFile(page, blocks.map((block) => `\`\`\`${block}\n\`\`\`\n`).join('\n'));
  return runGuide({ run: openBash(t, directory, '/dev/null'), listRollouts: () => [] }, page);
}

test('the commands of a page share one shell', async (t) => {
  const transcript = await runBlocks(
    t,
    'sh\nNAME=db',
    'sh not-run\nfalse',
    'console\n$ echo "$NAME" >&2; (exit 2)\ndb\n$ echo $?\n2',
    'console eventually\n$ echo $((++N))\n2',
  );
  t.deepEqual(
    transcript.map(({ printed }) => printed),
    ['', 'db\n', '2\n', '2\n'],
  );
});

test('a command that fails in the middle of a block, other output and an empty page are all noticed', async (t) => {
  await t.throwsAsync(runBlocks(t, 'sh\nfalse\ntrue'), { message: /page.md:1: this failed/ });
  await t.throwsAsync(runBlocks(t, 'console\n$ echo 12\n11'), { message: /printed something else/ });
  await t.throwsAsync(runBlocks(t, 'yaml\na: b'), { message: /has no commands/ });
});

test('a section has the commands of its subsections and no others, and must exist', async (t) => {
  const page = ['# Page', '## First', '### Nested', '## Last']
    .map((heading, index) => `${heading}\n\n\`\`\`sh\necho ${index}\n\`\`\`\n`)
    .join('\n');
  const listCommands = async (section) => (await parseSteps(page, section)).map(({ command }) => command);
  t.deepEqual(await listCommands('First'), ['echo 1', 'echo 2']);
  t.deepEqual(await listCommands('Nested'), ['echo 2']);
  t.deepEqual(await listCommands('Last'), ['echo 3']);
  await t.throwsAsync(listCommands('Missing'), { message: /no heading "Missing"/ });
});

test('only what varies between runs may differ from the page', (t) => {
  t.true(
    matchesOutput(
      'a  2026-01-01T02:00:00Z  5s\n...\nz … end',
      'a 2027-03-04T05:06:07Z 1m2s\nb\nc\nz and the end\n',
    ),
  );
  t.false(matchesOutput('a 12', 'a 13'));
  t.false(matchesOutput('a', 'a\nb'));
  t.false(matchesOutput('a 5s', 'a never'));
});
