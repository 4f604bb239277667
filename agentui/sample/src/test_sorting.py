"""Run these with `python3 -m unittest discover -s src`. They call no model."""

import unittest
from unittest.mock import patch

import backlog
import tickets


class Sorting(unittest.TestCase):
    def test_a_ticket_goes_to_the_team_that_the_model_names(self):
        with patch("llm.complete", return_value=" Billing\n"):
            self.assertEqual(tickets.team_for("I was charged twice"), "billing")

    def test_any_other_answer_leaves_it_unsorted(self):
        with patch("llm.complete", return_value="I cannot tell"):
            self.assertEqual(tickets.team_for("Hello?"), "unsorted")

    def test_each_queue_keeps_its_order(self):
        with patch("llm.complete", side_effect=["delivery", "billing", "delivery"]):
            queues = backlog.queues(["Late", "Refund", "Lost"])
        self.assertEqual(queues, {"delivery": ["Late", "Lost"], "billing": ["Refund"]})
