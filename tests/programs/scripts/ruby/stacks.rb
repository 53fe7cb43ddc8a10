# Usage: stacks.rb EXTENSION crash|fiber|threads
# Each thread prints its own stack, and then crashes or rests in the extension on the same line.
require ARGV[0]
$stdout.sync = true
$recorded = Queue.new
ROUNDS = 100 # enough for YJIT

def record(is_time)
  return false unless is_time
  rows = caller_locations(1).map { |at| [Thread.current.name, at.label, at.path, at.lineno] }
  print rows.map { |row| "frame\t#{row.join("\t")}\n" }.join
  $recorded << true
  true
end

class Order
  def größe(last)
    ARGV[1] == "threads" ? native_rest(record(last)) : native_crash(record(last))
  end

  # Long enough for the second block of the line index.
  class_eval "def long(last)\n#{"@n = [last, 1].size\n" * 150}größe(last)\nend", "long.rb", 1

  define_method(:defined) do |last|
    eval("long(last)", binding, "evaluated.rb", 7)
  end

  def rescuing(last)
    raise "failed"
  rescue RuntimeError
    defined(last)
  end

  def self.submit(last)
    { key: 1 }.each_pair do
      native_yield(1) do
        catch(:done) { new.rescuing(last) }
      end
    end
  end
end

def work
  round = 0
  Order.submit(round == ROUNDS) while (round += 1)
end

case ARGV[1]
when "crash" then work
when "fiber" then Enumerator.new { work }.next
when "threads"
  ["a name of more than fifteen bytes", "größe"].each do |name|
    Thread.new do
      Thread.current.name = name
      name == "größe" ? Fiber.new { work }.resume : work
    end
  end
  2.times { $recorded.pop }
  puts "ready"
  $stdin.read
  exit!(0)
end
