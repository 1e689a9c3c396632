# Just enough of Homebrew to load a formula, install it and run its test. A word that it lacks is an error.
#
#   ruby homebrew-stand-in.rb FORMULA macos|linux arm|intel [PREFIX]
#
# Prints what the formula declares for that platform as JSON. With PREFIX it also installs there, and tests.
require "digest"
require "fileutils"
require "json"
require "open-uri"
require "open3"
require "pathname"
require "tmpdir"

FORMULA, SYSTEM, CPU, PREFIX = ARGV

class Pathname
  def install(file)
    mkpath
    FileUtils.mv(file, self)
  end

  def write(text)
    dirname.mkpath
    File.write(self, text)
  end
end

class Formula
  DECLARED = {}

  class << self
    attr_reader :test_block

    %i[desc homepage version license url sha256 depends_on].each do |word|
      define_method(word) do |value|
        raise "#{word} is declared twice" if DECLARED.key?(word)

        DECLARED[word] = value
      end
    end

    %w[macos linux arm intel].each do |name|
      define_method("on_#{name}") { |&block| block.call if [SYSTEM, CPU].include?(name) }
    end

    def test(&block)
      @test_block = block
    end
  end

  def bin = Pathname(PREFIX)/"bin"
  def testpath = Pathname.pwd

  def generate_completions_from_executable(*command)
    %w[bash zsh fish].each { |shell| (Pathname(PREFIX)/"completions"/shell).write(shell_output(*command, shell)) }
  end

  def shell_output(*command)
    output, status = Open3.capture2(*command.map(&:to_s))
    status.success? ? output : raise("#{command.join(" ")} failed: #{output}")
  end

  def assert_match(wanted, text)
    raise "#{wanted.inspect} is not in #{text.inspect}" unless text.include?(wanted)
  end
end

def in_empty_folder(&block)
  Dir.mktmpdir { |dir| Dir.chdir(dir, &block) }
end

load FORMULA

if PREFIX
  formula = Decree.new
  archive = URI.parse(Formula::DECLARED[:url]).read
  raise "SHA256 mismatch" unless Digest::SHA256.hexdigest(archive) == Formula::DECLARED[:sha256]

  in_empty_folder do
    Open3.capture2("tar", "-xzf", "-", stdin_data: archive, binmode: true)
    formula.install
  end
  in_empty_folder { formula.instance_eval(&Decree.test_block) }
end

puts JSON.generate(Formula::DECLARED)
