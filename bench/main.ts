import { execFileSync } from 'node:child_process';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { getErrorMessage } from '../src/util/text.ts';
import { createEmptyMeasurements, type BenchmarkMeasurements, runBenchmarks } from './measure.ts';
import { type BenchmarkOptions, parseOptions, USAGE } from './options.ts';
import { formatMarkdownTable } from './report/markdown.ts';
import { renderGrowthPlot } from './report/plot.ts';
import { buildReportRows } from './report/rows.ts';
import * as subjects from './subject.ts';

const machine = {
  cores: availableParallelism(),
  processor: cpus()[0]?.model,
  loadAtStart: loadavg()[0],
};

/** Returns whether every target was met. */
async function writeReport(
  ours: BenchmarkMeasurements,
  [original, unlimited]: readonly BenchmarkMeasurements[],
  options: BenchmarkOptions,
): Promise<boolean> {
  const rows = buildReportRows(ours, { original, unlimited }, options);
  const node = execFileSync(options.node, ['--print', 'process.versions.node'], { encoding: 'utf8' }).trim();
  const medians =
    options.repeat > 1
      ? ` First starts, the policy and the commands are medians of ${options.repeat} runs.`
      : '';
  const markdown = `${formatMarkdownTable(rows)}\n${machine.cores} cores (${machine.processor}), Node ${node}.${medians}\n`;
  const getOutputPath = (name: string): string => join(options.out, name);
  await writeFile(getOutputPath('report.md'), markdown);
  await writeFile(
    getOutputPath('report.json'),
    `${JSON.stringify({ machine: { ...machine, node }, rows, ours, original, unlimited }, null, 2)}\n`,
  );
  const series = [
    { name: 'manager-controller', start: ours.start },
    { name: 'scylla-operator 1.17.1', start: original?.start ?? {} },
  ].filter(({ start }) => Object.keys(start).length > 0);
  if (series.length > 0) await writeFile(getOutputPath('growth.svg'), renderGrowthPlot(series));
  else await rm(getOutputPath('growth.svg'), { force: true });
  process.stdout.write(markdown);
  console.error(`The report and the logs are in ${options.out}`);
  return rows.every(({ met }) => met !== false);
}

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  if (!options) return void process.stdout.write(USAGE);
  if (process.platform !== 'linux') throw new Error('the benchmark reads /proc, so it needs Linux');
  await mkdir(options.out, { recursive: true });

  const ours = { subject: subjects.createControllerSubject(options), figures: createEmptyMeasurements() };
  const { baseline } = options;
  const baselines = (['original', 'unlimited'] as const).flatMap((name) =>
    baseline
      ? { subject: subjects.createOperatorSubject(baseline, name), figures: createEmptyMeasurements() }
      : [],
  );
  try {
    await runBenchmarks([ours, ...baselines], options);
  } finally {
    const allMet = await writeReport(
      ours.figures,
      baselines.map(({ figures }) => figures),
      options,
    );
    if (options.check && !allMet) process.exitCode = 1;
  }
}

main().catch((error: unknown) => {
  console.error(`Error: ${getErrorMessage(error)}`);
  process.exit(1);
});
