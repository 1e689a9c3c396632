import { version } from "../package.json";

const argv = process.argv.slice(2);

if (argv.length === 1 && (argv[0] === "--version" || argv[0] === "-v")) {
  console.log(`decree ${version}`);
} else {
  const { dispatch } = await import("./cli/dispatch.ts");
  // An explicit exit, because a stalled reader or a routine's background job must not keep decree alive.
  process.exit(await dispatch(argv, version));
}
