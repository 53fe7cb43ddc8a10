<?php
eval('
    Shop\stop($now);');
