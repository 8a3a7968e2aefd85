"""Failures that users of other software reported are reduced here to small histories.

U is a user turn, A an answer, C a call and T its result. Each test links to its report, and takes
the reporter's diagnosis as the cause.
"""

from tests.support.conversations import answer, call, result

A1, A2, A3, A4 = map(answer, (1, 2, 3, 4))
C1, C2, C3 = map(call, (1, 2, 3))
T1, T2, T3 = map(result, (C1, C2, C3))
CALLS = answer(1, C1)
LOOP = ("U1", CALLS, T1)
