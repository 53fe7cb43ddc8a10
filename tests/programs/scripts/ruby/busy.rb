# A busy program whose call graph test_scripts_ruby.py knows. It ends when its input does.
def leaf(n)
  n * 3 % 7
end

def fib(n)
  n < 2 ? leaf(n) : fib(n - 1) + fib(n - 2)
end

def text(n)
  ("ab" * n).gsub("a") { leaf(n).to_s }
end

def sorted(table)
  table.sort_by { |_, value| leaf(value) }
end

def failing(table)
  table.each_pair { |_, value| Kernel.throw(:out) if value > 2 }
end

def work(table)
  fib(8)
  text(20)
  sorted(table)
  catch(:out) { failing(table) }
end

def serve(table)
  work(table) until $done
end

$done = false
table = { a: 1, b: 2, c: 3, d: 4, e: 5 }
worker = Thread.new { serve(table) }
worker.name = "worker"
sleep 0.1
puts "ready"
$stdout.flush
$stdin.read
$done = true
worker.join
puts "done"
