import { afterEach, describe, expect, spyOn, test } from "bun:test";
import * as fs from "node:fs";
import fc from "fast-check";
import * as writes from "../../src/os/files.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/os/time.ts";
import { projectAt } from "../../src/project/layout.ts";
import { parseMessage } from "../../src/project/messages/message.ts";
import { chainNamer } from "../../src/runs/new-ids.ts";
import { listCronFiles, readSchedule } from "../../src/sources/cron/files.ts";
import { openScheduler } from "../../src/sources/cron/scheduler.ts";
import { makeProject, message } from "../support/project.ts";

const at = (text) => Date.parse(`${text}Z`);
const job = (cron, fields = {}) => message({ cron: JSON.stringify(cron), ...fields });
const scheduleOf = (cron, fields) => readSchedule(parseMessage(job(cron, fields), "job.md"));
const wallClock = (ms, zone) => Temporal.Instant.fromEpochMilliseconds(ms).toZonedDateTimeISO(zone);

afterEach(() => {
  process.env.TZ = "UTC";
});

function timesOf(schedule, from, to) {
  const times = [];
  for (let time = schedule(from - 1); time < to; time = schedule(time)) times.push(time);
  return times;
}

/** A scheduler on a clock of our own. `look` returns how many messages it queued, and unless told not to, takes them. */
function daemonWith(text) {
  const project = makeProject();
  const paths = projectAt(project.dir);
  const events = [];
  const open = () => openScheduler(paths, chainNamer(paths), (event) => events.push(event));
  let scheduler = open();
  const daemon = {
    project,
    events,
    taken: [],
    outlook: undefined,
    save(content) {
      project.write(".decree/cron/job.md", content);
      fs.utimesSync(project.path(".decree/cron/job.md"), 0, 0);
    },
    restart() {
      scheduler = open();
    },
    look(now, take = true) {
      daemon.outlook = scheduler.fireDue(typeof now === "string" ? at(now) : now);
      const queued = project.inbox();
      for (const name of take ? queued : []) {
        daemon.taken.push(name);
        fs.rmSync(project.path(`.decree/inbox/${name}`));
      }
      return queued.length;
    },
  };
  daemon.save(text);
  return daemon;
}

describe.each([
  ["America/New_York", "2031-03-09", "2031-11-02"],
  ["Europe/Berlin", "2031-03-30", "2031-10-26"],
  ["Australia/Lord_Howe", "2031-10-05", "2031-04-06"],
])("in %s", (zone, springDay, autumnDay) => {
  const midnight = (date) => Temporal.PlainDate.from(date).toZonedDateTime(zone).epochMilliseconds;
  const year = [midnight("2031-01-01"), midnight("2032-01-01")];

  test.each(["local time", "timezone:"])("a daily time comes once on every day of a year, by %s", (how) => {
    if (how === "local time") process.env.TZ = zone;
    for (const [hour, minute] of [
      [1, 45],
      [2, 15],
      [9, 0],
    ]) {
      const schedule = scheduleOf(`${minute} ${hour} * * *`, how === "local time" ? {} : { timezone: zone });
      const times = timesOf(schedule, ...year).map((time) => wallClock(time, zone));
      expect(times.map((time) => time.dayOfYear)).toEqual(Array.from({ length: 365 }, (_, day) => day + 1));
      const moved = times.filter((time) => time.hour !== hour || time.minute !== minute);
      expect(moved.map((time) => String(time.toPlainDate()))).toEqual(hour === 2 ? [springDay] : []);
    }
  });

  test("a daemon that restarts all through both DST changes fires each time once", () => {
    for (const day of [springDay, autumnDay]) {
      for (const [cron, times] of [
        ["45 1 * * *", 1],
        ["15 2 * * *", 1],
        ["*/30 * * * *", 10],
      ]) {
        for (const catch_up of [true, false]) {
          const daemon = daemonWith(job(cron, { timezone: zone, catch_up }));
          for (let now = midnight(day); now < midnight(day) + 5 * HOUR; now += 15 * MINUTE) {
            daemon.look(now + SECOND);
            daemon.restart();
          }
          expect([day, cron, daemon.taken.length]).toEqual([day, cron, times]);
        }
      }
    }
  });

  test("a daemon that sleeps until each wake-up fires on a year's Mondays at 09:00", () => {
    process.env.TZ = zone;
    const daemon = daemonWith(job("0 9 * * MON"));
    const fired = [];
    for (let now = year[0]; now < year[1]; now = daemon.outlook.wakeAt) if (daemon.look(now)) fired.push(now);
    const local = fired.map((time) => wallClock(time, zone)).map((time) => `${time.dayOfWeek} ${time.toPlainTime()}`);
    expect(local).toEqual(Array(52).fill("1 09:00:00"));
  });
});

// 2031-06-01 is a Sunday.
test.each([
  ["0 9 * * 1-5", [2, 3, 4, 5, 6, 9]],
  ["0 0 * * 0", [1, 8]],
  ["0 0 * * 7", [1, 8]],
  ["0 0 * * sat", [7]],
  ["0 0 4 * MON", [2, 4, 9]],
  ["0 0 ? * MON", [2, 9]],
  [" 0  0 2/3 JUN ? ", [2, 5, 8]],
  ["*/10 0 9 3 * *", [3]],
  ["0 0 9 3 * * 2031", [3]],
  ["@weekly", [1, 8]],
])("%j falls on the days that standard cron gives", (cron, days) => {
  const times = timesOf(scheduleOf(cron, { timezone: "UTC" }), at("2031-06-01T00:00"), at("2031-06-10T00:00"));
  expect(times.map((time) => new Date(time).getUTCDate())).toEqual(days);
});

test("a job fires at its local time, not before, and gets a new id each day that sorts last", () => {
  process.env.TZ = "Asia/Kolkata";
  const daemon = daemonWith(job("0 9 * * *"));
  for (const day of ["01", "02", "03"]) {
    expect(daemon.look(`2031-06-${day}T03:29:59.999`)).toBe(0);
    expect(daemon.look(`2031-06-${day}T03:30:00`)).toBe(1);
  }
  expect(daemon.taken).toEqual(["D0001-0900-job-0.md", "D0002-0900-job-0.md", "D0003-0900-job-0.md"]);
});

test("a new file fires only if this minute matches, and once in it whatever is restarted or edited", () => {
  expect(daemonWith(job("0 9 * * *")).look("2031-06-01T09:01:00")).toBe(0);
  const daemon = daemonWith(job("0 9 * * *"));
  expect(daemon.look("2031-06-01T09:00:20")).toBe(1);
  expect(daemon.look("2031-06-01T09:00:25")).toBe(0);
  daemon.restart();
  expect(daemon.look("2031-06-01T09:00:30")).toBe(0);
  fs.rmSync(daemon.project.path(".decree/cron/job.md"));
  daemon.look("2031-06-01T09:00:35");
  daemon.save(job("0 9-10 * * *"));
  expect(daemon.look("2031-06-01T09:00:40")).toBe(0);
});

test("a minute that the Rust decree has fired is not fired again", () => {
  const daemon = daemonWith(job("* * * * *"));
  daemon.project.write(".decree/runs/D0001-0900-job-0/message.md", message({ routine: "develop" }));
  daemon.project.write(".decree/runs/D0001-0900-job-0/routine.log", "[decree] start 2031-06-01T09:00:02\n");
  expect([daemon.look("2031-06-01T09:00:30"), daemon.look("2031-06-01T09:01:00")]).toEqual([0, 1]);
});

test.each([
  [true, 1],
  [false, 0],
])("with catch_up %p, times missed while busy, asleep or stopped give %d run", (catch_up, runs) => {
  const daemon = daemonWith(job("0 * * * *", { catch_up }));
  daemon.look("2031-06-01T08:30");
  expect([daemon.look("2031-06-01T14:30"), daemon.look("2031-06-01T14:31")]).toEqual([runs, 0]);
  daemon.restart();
  expect([daemon.look("2031-07-09T14:30"), daemon.look("2031-07-09T15:00:05")]).toEqual([runs, 1]);
});

test("a job that is still queued is not queued again", () => {
  const daemon = daemonWith(job("* * * * *"));
  for (const minute of ["00", "01", "02"]) expect(daemon.look(`2031-06-01T09:${minute}`, false)).toBe(1);
  expect(daemon.events.at(-1).text).toBe("cron skipped: job.md: its last message is still queued");
  daemon.look("2031-06-01T09:02:30");
  expect(daemon.look("2031-06-01T09:03")).toBe(1);
});

test("an edited schedule does not catch up on times from before the edit", () => {
  const daemon = daemonWith(job("0 23 * * *"));
  daemon.look("2031-06-01T08:00");
  daemon.save(job("0 9 * * *"));
  expect([daemon.look("2031-06-01T12:00"), daemon.look("2031-06-02T09:00")]).toEqual([0, 1]);
});

test("a bad file is reported once, and catches up when it is mended", () => {
  const daemon = daemonWith(job("0 9 * * *"));
  daemon.look("2031-06-01T08:00");
  for (const time of ["08:30", "09:00", "09:30"]) {
    daemon.save(job("junk"));
    expect(daemon.look(`2031-06-01T${time}`)).toBe(0);
  }
  expect(daemon.events).toMatchObject([{ type: "warning", problem: { file: ".decree/cron/job.md", line: 2 } }]);
  daemon.save(job("0 9 * * *"));
  expect(daemon.look("2031-06-01T10:00")).toBe(1);
});

test("a file that is being saved waits until it is still", () => {
  const daemon = daemonWith(job("* * * * *"));
  const now = at("2031-06-01T09:00:10");
  fs.utimesSync(daemon.project.path(".decree/cron/job.md"), new Date(now), new Date(now));
  expect([daemon.look(now + 100), daemon.look(now + 600)]).toEqual([0, 1]);
});

test("a clock that was wrong by years neither silences a job nor repeats it", () => {
  const ahead = daemonWith(job("0 9 * * *"));
  const looks = ["2031-06-01T09:00", "2035-01-01T12:00", "2031-06-01T09:30", "2031-06-02T09:00"];
  expect(looks.map((time) => ahead.look(time))).toEqual([1, 1, 0, 1]);
  const behind = daemonWith(job("0 9 * * *"));
  looks[1] = "2001-01-01T00:00";
  expect(looks.map((time) => behind.look(time))).toEqual([1, 0, 0, 1]);
});

test("however the clock steps and the daemon restarts, a job fires exactly when a new due time has passed", () => {
  const step = fc.record({ by: fc.integer({ min: -HOUR, max: 3 * HOUR }), restart: fc.boolean() });
  const property = fc.property(fc.array(step, { maxLength: 20 }), (steps) => {
    const daemon = daemonWith(job("0 * * * *"));
    let now = at("2031-06-01T08:30");
    let latestHour = Math.floor(now / HOUR);
    daemon.look(now);
    for (const { by, restart } of steps) {
      now = Math.max(now + by, latestHour * HOUR - DAY / 2);
      if (restart) daemon.restart();
      expect(daemon.look(now)).toBe(Math.floor(now / HOUR) > latestHour ? 1 : 0);
      latestHour = Math.max(latestHour, Math.floor(now / HOUR));
    }
  });
  fc.assert(property, { seed: 4, numRuns: 15 });
});

test.each([
  ["writeAtomic", "cron-staged"],
  ["writeAtomic", "cron.json"],
  ["moveFile", "cron-staged"],
  ["syncPath", "inbox"],
])("a firing cut off at %s of %s is queued exactly once", (step, place) => {
  for (const restarts of [true, false]) {
    const daemon = daemonWith(job("0 9 * * *"));
    daemon.look("2031-06-01T08:00");
    const real = { ...writes }[step];
    const cut = spyOn(writes, step).mockImplementation((path, ...rest) => {
      if (path.includes(place)) throw new Error("cut off");
      return real(path, ...rest);
    });
    expect(() => daemon.look("2031-06-01T09:00:01")).toThrow("cut off");
    cut.mockRestore();
    if (restarts) daemon.restart();
    expect([daemon.look("2031-06-01T09:00:02"), daemon.look("2031-06-01T09:00:03")]).toEqual([1, 0]);
  }
});

test("any text is a schedule or an error that names the line", () => {
  const field = fc.stringMatching(/^[-*/,?#LW0-9a-cMON@+]{1,6}$/);
  const property = fc.property(
    fc.array(fc.oneof(fc.constant("*"), field), { minLength: 4, maxLength: 8 }),
    (fields) => {
      let schedule = () => undefined;
      try {
        schedule = scheduleOf(fields.join(" "));
      } catch (error) {
        expect(error.problem).toMatchObject({ file: "job.md", line: 2 });
      }
      expect(schedule(DAY) ?? Number.POSITIVE_INFINITY).toBeGreaterThan(DAY);
    },
  );
  fc.assert(property, { seed: 4, numRuns: 1000 });
});

test.each(["enabled: 0", "disabled: true", "Enable: no"])("a job with `%s` stays on, with a warning", (line) => {
  const { dir } = makeProject({ files: { ".decree/cron/a.md": `---\ncron: "@daily"\n${line}\n---\n` } });
  expect(listCronFiles(projectAt(dir))).toMatchObject([{ enabled: true, message: { warnings: [{ line: 3 }] } }]);
});
