"""OpenCV's fast selective search on one core: `python opencv_peer.py IMAGE.npy` prints JSON.

Runs in an environment of its own, since the contrib build replaces the `cv2` that boxless uses.
"""

import json
import sys
import time

import cv2
import numpy as np

cv2.setNumThreads(1)
bgr = np.load(sys.argv[1])[..., ::-1].copy()
start = time.process_time()
search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
search.setBaseImage(bgr)
search.switchToSelectiveSearchFast()
boxes = search.process()
seconds = time.process_time() - start
boxes[:, 2:] += boxes[:, :2]
print(json.dumps({"seconds": seconds, "boxes": boxes.tolist(), "version": cv2.__version__}))
