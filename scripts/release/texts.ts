import { description, license } from "../../package.json";
import { shellWord } from "../../src/os/text.ts";
import { usageError } from "../../src/os/user-error.ts";
import installer from "./install.sh" with { type: "text" };
import { archiveName, type Platform } from "./platforms.ts";

export interface Release {
  /** The address under which each version has a folder, such as `v1.0.0`. */
  url: string;
  version: string;
  homepage: string;
}

/** The SHA-256 sum of each file, by name. */
export type Sums = Map<string, string>;

/** Checks an address that will be written into shell and Ruby, and drops its final slash. */
export function readAddress(flag: string, text: string): string {
  if (/^(https:\/\/|http:\/\/127\.0\.0\.1:)\w[\w.~%+:/-]*$/.test(text)) return text.replace(/\/+$/, "");
  throw usageError(`invalid address '${text}' for ${flag}`, "Give an https:// address with no query or password.");
}

export function sha256(data: string | Uint8Array): string {
  return Bun.CryptoHasher.hash("sha256", data, "hex");
}

/** The format that `sha256sum -c` reads. */
export function sumsText(sums: Sums): string {
  return [...sums].map(([name, sum]) => `${sum}  ${name}\n`).join("");
}

export function installerText({ url, version }: Release): string {
  return installer.replace("@URL@", shellWord(url)).replace("@VERSION@", shellWord(version));
}

export function formulaText({ url, version, homepage }: Release, sums: Sums): string {
  const download = (cpu: string, platform: Platform): string => `on_${cpu} do
      url "${url}/v${version}/${archiveName(platform)}"
      sha256 "${sums.get(archiveName(platform))}"
    end`;
  return `class Decree < Formula
  desc "${description.replace(/:.*/, "")}"
  homepage "${homepage}"
  version "${version}"
  license "${license}"

  on_macos do
    depends_on macos: :ventura

    ${download("arm", "darwin-arm64")}
    ${download("intel", "darwin-x64")}
  end

  on_linux do
    ${download("arm", "linux-arm64")}
    ${download("intel", "linux-x64")}
  end

  def install
    bin.install "decree"
    generate_completions_from_executable(bin/"decree", "completions")
  end

  test do
    (testpath/".decree/routines/greet.sh").write "echo hello > greeting.txt\\n"
    (testpath/".decree/migrations/01-greet.md").write "---\\nroutine: greet\\n---\\nGreet.\\n"
    (testpath/".decree/config.yml").write "max_retries: 1\\n"
    assert_match "Processed 1 migration", shell_output("#{bin}/decree process")
    assert_match "hello", (testpath/"greeting.txt").read
  end
end
`;
}
