"""Three threads that wait in three different ways."""

import queue
import threading
import time

for wait, arguments in (time.sleep, [600]), (queue.Queue().get, []), (threading.Event().wait, []):
    threading.Thread(target=wait, args=arguments).start()
print("ready", flush=True)
time.sleep(600)
