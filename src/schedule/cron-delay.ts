import { DESCRIPTORS, hasZonePrefix, splitFields } from './cron.ts';

/**
 * Returns a cron that fires `seconds` after each activation of `cron`. Undefined if its second is not a single number,
 * or if the delay would leave the minute and that is not a single number, or would leave the hour.
 */
export function delayCron(cron: string, seconds: number): string | undefined {
  const words = splitFields(cron).flatMap((word) =>
    word.startsWith('@') ? splitFields(DESCRIPTORS[word] ?? '') : word,
  );
  const zone = hasZonePrefix(cron) ? words.splice(0, 1) : [];
  const [second, minute, ...rest] = words.length === 5 ? ['0', ...words] : words;
  const totalSeconds = Number(second) + seconds;
  if (rest.length !== 4 || !Number.isInteger(totalSeconds)) return undefined;
  if (totalSeconds < 60) return [...zone, totalSeconds, minute, ...rest].join(' ');
  const delayedMinute = Number(minute) + Math.floor(totalSeconds / 60);
  return delayedMinute < 60 ? [...zone, totalSeconds % 60, delayedMinute, ...rest].join(' ') : undefined;
}
