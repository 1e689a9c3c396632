import { UserError } from "../../os/user-error.ts";

export function run(): number {
  throw new UserError({ cause: "`decree schema` is not built yet" });
}
