// Rewrites the reference's tables of flags, fields, metrics and Events from their definitions in src.
import { writeFile } from 'node:fs/promises';
import { readGeneratedPages } from './docs/generated-blocks.ts';

for (const { path, current, expected } of await readGeneratedPages()) {
  if (expected !== current) await writeFile(path, expected);
}
