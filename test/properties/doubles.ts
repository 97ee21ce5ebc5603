import { RoundRobin } from '../../src/core/tree/round-robin.js';

// Unfair dispatchers, to show that the properties can fail. Each replaces the round robins of a new engine.

class OldestFirst extends RoundRobin {
  next() {
    const arrival = (flow) => (flow.arrivals ?? flow).first.arrivedAt;
    const [first, ...others] = this.ordinary.values();
    return others.reduce((oldest, flow) => (arrival(flow) < arrival(oldest) ? flow : oldest), first);
  }
}

class EqualWeights extends RoundRobin {
  serve(flow, charge) {
    return super.serve(flow, charge, 1);
  }

  settle(flow, difference, _weight, express) {
    super.settle(flow, difference, 1, express);
  }
}

class ExpressFirst extends RoundRobin {
  isExpressTurn() {
    return this.express.size > 0;
  }
}

const using = (Order) => (engine) => {
  for (const level of engine.dispatcher.tree.priorities.levels) level.members = new Order();
  for (const cls of engine.classes.all) cls.members = new Order();
};

export const fifo = using(OldestFirst);
export const ignoresWeights = using(EqualWeights);
export const unlimitedExpress = using(ExpressFirst);
